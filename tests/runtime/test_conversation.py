import copy
import pickle
import random
from os.path import commonprefix

import pytest

import bytemill
from tests.compat.calls import some_text
from tests.properties.random_texts import random_alphabet, random_text
from tests.properties.random_tokenizers import random_sentencepiece
from tests.properties.search import seeds


def check_growth(tokenizer, text, rng, note):
    """The text comes in parts that end anywhere, also inside a word or a special token."""
    allowed = rng.choice([False, True, list(tokenizer.special_tokens)[:1]])
    conversation, end, earlier = tokenizer.conversation(allow_special=allowed), 0, []
    while end < len(text):
        start, end = end, end + rng.choice([0, 1, 1, 2, 7, 40, 200])
        kept = conversation.append(text[start:end])
        fresh = tokenizer.encode_list(text[:end], allow_special=allowed)
        assert conversation.ids.tolist() == fresh, (note, text[:end])
        assert (kept, len(conversation)) == (len(commonprefix([earlier, fresh])), len(fresh))
        earlier = fresh


def test_published_tokenizers(published, sample_documents):
    tokenizer, _ = published
    for seed, rng in seeds(25):
        text = "".join(some_text(rng, list(tokenizer.special_tokens)[:5]) for _ in range(10))
        check_growth(tokenizer, text + sample_documents[seed % 100][:700], rng, seed)


def test_random_tokenizers(generated):
    for seed, tokenizer, _, alphabet in generated:
        rng = random.Random(seed)
        for _ in range(4):
            check_growth(tokenizer, "".join(random_text(rng, alphabet) for _ in range(15)), rng, seed)


@pytest.mark.filterwarnings("ignore::bytemill.TokenizerWarning")
def test_random_sentencepiece_models(tmp_path):
    checked = 0
    for seed, rng in seeds(15):
        alphabet = random_alphabet(rng)
        (path := tmp_path / f"{seed}.model").write_bytes(random_sentencepiece(rng, alphabet))
        try:
            tokenizer = bytemill.load(path)
        except bytemill.UnsupportedError:
            continue
        check_growth(tokenizer, "".join(random_text(rng, alphabet) for _ in range(30)), rng, seed)
        checked += 1
    assert checked > 12


def test_only_the_tail_is_encoded_again(published, sample_text):
    conversation = published[0].conversation()
    conversation.append(sample_text[:200_000])
    conversation.append(" And then some more words follow, as they will in any long conversation." * 3)
    assert len(conversation._tail) < 100


def test_a_users_text_stays_text(vocabularies):
    qwen = bytemill.load(vocabularies / "qwen.json")
    end = "<|endoftext|>"
    conversation = qwen.conversation()
    conversation.append(end, allow_special=True)
    conversation.append(f"user: {end} and <|endof")
    conversation.append(f"text|>{end}", allow_special={end})
    marker = [qwen.special_tokens[end]]
    assert conversation.ids.tolist() == marker + qwen.encode_list(f"user: {end} and {end}") + marker
    assert conversation[-1] == marker[0] and conversation[:1].tolist() == marker


def test_a_refused_text_changes_nothing_and_copies_go_their_own_way(vocabularies):
    gpt2 = bytemill.load(vocabularies / "gpt2.json")
    conversation = gpt2.conversation()
    conversation.append("Hello wor")
    with pytest.raises(bytemill.InvalidTextError, match="at byte 1"):
        conversation.append(b"a\xff")
    with pytest.raises(bytemill.Error, match="not one of"):
        conversation.append("a", allow_special=["<none>"])
    with pytest.raises(TypeError, match="str or bytes"):
        conversation.append(None)
    branches = [
        copy.copy(conversation),
        copy.deepcopy(conversation),
        pickle.loads(pickle.dumps(conversation)),
    ]
    endings = ["k", "m", "ry", "ld"]
    for branch, ending in zip([*branches, conversation], endings, strict=True):
        branch.append(ending)
    for branch, ending in zip([*branches, conversation], endings, strict=True):
        assert branch.ids.tolist() == gpt2.encode_list("Hello wor" + ending)
