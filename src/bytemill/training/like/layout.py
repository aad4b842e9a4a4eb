"""Which of a tokenizer's own tokens a new vocabulary keeps, and the ids that they get there."""

import re

from msgspec import structs

from bytemill import vocabulary
from bytemill.formats.extras import Extras, named_tokens
from bytemill.formats.renumbering import ids_around_texts, renumbered
from bytemill.spec import AddedToken, AnyModel, Bpe, Spec, Unigram

# A template may put a token together, as in "<|" + message.role + "|>".
_ROLE = re.compile("system|developer|user|assistant|model|tool|function|ipython|observation", re.IGNORECASE)


def _templates(spec: Spec) -> str:
    """Returns the text of all the chat templates: the default one, and the named ones, such as for tools."""
    named = Extras.of(spec).config.get("chat_template") or ()
    return "\n".join([spec.roles.chat_template or "", *(entry["template"] for entry in named)])


def _may_write(templates: str, token: str) -> bool:
    parts = [part for part in _ROLE.split(token) if part.strip()]
    return all(part in templates for part in parts or [token]) and not token.isspace()


class Layout:
    """The kept tokens come first, in their order. New special tokens follow, and then the byte tokens.

    With `as_transformers`, the other added tokens count as words of the old vocabulary, as they do in
    `train_new_from_iterator`. Those that a chat template may write are appended: they get the last ids.
    """

    def __init__(self, spec: Spec, special_tokens: tuple[str, ...], as_transformers: bool) -> None:
        self._spec, model = spec, spec.model
        needed = ids_around_texts(spec) | {model.unknown} - {None}
        roles, templates = set(named_tokens(spec).values()), _templates(spec)
        kept: list[AddedToken] = []
        self.appended: list[AddedToken] = []
        self.dropped: list[AddedToken] = []
        for token in spec.added_tokens:
            if token.content in special_tokens:
                kept.append(structs.replace(token, special=True))
            elif token.special or token.id in needed or token.content in roles or not as_transformers:
                kept.append(token)
            elif _may_write(templates, token.content):
                self.appended.append(token)
            else:
                self.dropped.append(token)

        fallback = model.byte_fallback if isinstance(model, Bpe | Unigram) else ()
        user_defined = model.user_defined if isinstance(model, Unigram) else ()
        plain = (id for id in (*needed, *user_defined) if id is not None and id < model.size)
        by_id = {id: model.token_data[model.bounds[id] : model.bounds[id + 1]] for id in plain}
        by_id |= {token.id: self.spelled(token.content) for token in kept}
        new = [name for name in special_tokens if name not in {token.content for token in kept}]
        byte_tokens = [f"<0x{byte:02X}>".encode() for byte in range(256) if fallback]
        tokens = [*(by_id[id] for id in sorted(by_id) if id not in fallback), *map(self.spelled, new)]
        self.ids = {token: id for id, token in enumerate(dict.fromkeys([*tokens, *byte_tokens]))}
        self.new_ids = {id: self.ids[token] for id, token in by_id.items()}
        self.byte_fallback = tuple(self.ids[token] for token in byte_tokens)
        self.user_defined = tuple(self.new_ids[id] for id in user_defined)
        self.added_tokens = (
            *(structs.replace(token, id=self.new_ids[token.id]) for token in kept),
            *vocabulary.special_tokens_at((name, self.ids[self.spelled(name)]) for name in new),
        )
        self._unknown = None if model.unknown is None else self.new_ids[model.unknown]
        if spec.reference == "sentencepiece":
            hidden = [token for token in self.added_tokens if token.special and token.id != self._unknown]
        else:
            hidden = [
                token
                for token in self.added_tokens
                if model.byte_level and not vocabulary.unspell(token.content)
            ]
        self.unmatchable = tuple(sorted(token.id for token in hidden))

    def spelled(self, name: str) -> bytes:
        """Returns an added token as the model holds it."""
        return (self._spec.model.byte_level and vocabulary.unspell(name)) or name.encode()

    def finish(self, tokens: list[bytes], **fields: object) -> Spec:
        """Returns the tokenizer with these tokens, which start with `ids`, and other fields of its model."""
        spec, model = self._spec, self._spec.model
        data, bounds = vocabulary.flatten(tokens)
        if self.byte_fallback:
            fields["byte_fallback"] = self.byte_fallback
        fields |= {"unknown": self._unknown, "unmatchable": self.unmatchable}
        new: AnyModel = structs.replace(model, token_data=data, token_bounds=bounds.tobytes(), **fields)
        added = list(self.added_tokens)
        ids = {token: id for id, token in enumerate(tokens)} if self.appended else {}
        for token in self.appended:
            added.append(structs.replace(token, id=ids.setdefault(self.spelled(token.content), len(ids))))
        added.sort(key=lambda token: token.id)
        spec = renumbered(spec, self.new_ids)
        # A class of transformers may split text otherwise than the pipeline that this was trained for.
        extras = structs.replace(Extras.of(spec), own_class=None).encode()
        return structs.replace(spec, model=new, added_tokens=tuple(added), extras=extras)
