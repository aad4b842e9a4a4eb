"""Finding the tokens of one tokenizer in another, by their content."""

from bytemill.spec import Bpe, WordPiece
from bytemill.tokenizer.core import Tokenizer
from bytemill.tokenizer.reachability import bare_text, fallback_ids


def token_texts(tokenizer: Tokenizer) -> dict[int, bytes]:
    """Returns by id what each token stands for in the middle of a text: " the" for "Ġthe" and for "▁the"."""
    spec, model = tokenizer.spec, tokenizer.spec.model
    texts = {id: token for id, token in enumerate(model.tokens()) if token}
    if isinstance(model, WordPiece):  # Its decoder takes the space from before some words.
        for id, token in texts.items():
            texts[id] = text if (text := bare_text(model, token)) != token else b" " + token
    elif not model.byte_level or (isinstance(model, Bpe) and model.end_of_word_suffix):
        texts = {id: tokenizer.token_bytes(id) for id in texts}
    return texts | {token.id: token.content.encode() for token in spec.added_tokens}


def matching_ids(old: Tokenizer, new: Tokenizer) -> dict[int, int]:
    """Returns for each token of `new` that `old` has too, by its id, the id that it has there.

    Several tokens can have one text, as "A" and "<0x41>" do. So the same spelling counts first, if both
    tokenizers spell alike, and a byte's token counts last.
    """
    old_texts, of_bytes = token_texts(old), set(fallback_ids(old.spec.model))
    by_text = {old_texts[id]: id for id in of_bytes}
    by_text |= {text: id for id, text in reversed(old_texts.items()) if id not in of_bytes}
    matches = {id: by_text[text] for id, text in token_texts(new).items() if text and text in by_text}

    first, second = old.spec, new.spec
    if (type(first.model), first.model.byte_level) == (type(second.model), second.model.byte_level):
        by_spelling = {token: id for id, token in enumerate(first.model.tokens()) if token}
        spelled = enumerate(second.model.tokens())
        matches |= {id: by_spelling[token] for id, token in spelled if token in by_spelling}
    by_name = {token.content: token.id for token in first.added_tokens}
    return matches | {
        token.id: by_name[token.content] for token in second.added_tokens if token.content in by_name
    }
