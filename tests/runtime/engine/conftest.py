import pytest
import tokenizers

import bytemill

# Byte-level with the simplest pattern, with a normalizer and added tokens, and by characters.
NAMES = ["gpt2.json", "modernbert.json", "mistral.json"]


@pytest.fixture(scope="session", params=NAMES)
def pair(request, vocabularies):
    """A real tokenizer, and a function from texts to the ids that tokenizers gives them."""
    path = vocabularies / request.param
    reference = tokenizers.Tokenizer.from_file(str(path))
    reference.encode_special_tokens = True

    def expected(texts):
        return [each.ids for each in reference.encode_batch_fast(texts, add_special_tokens=False)]

    return bytemill.load(path), expected
