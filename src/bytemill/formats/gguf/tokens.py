"""A GGUF vocabulary's tokens, with the types and roles that llama.cpp gives them.

llama.cpp mends files by the tokens' names and by the model's, so the types in the file are only the start.
"""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from bytemill.errors import Error
from bytemill.formats.gguf.header import Header
from bytemill.formats.sentencepiece.reader import Kind
from bytemill.spec import AddedToken, Pattern, Replace

PREFIX = "tokenizer.ggml."
MARK_SPACES = Replace(Pattern(" ", "literal"), "▁")

# These are control tokens, whatever the file says.
_ENDINGS = """<|eot_id|> <|im_end|> <|end|> <|return|> <|call|> <|flush|> <|calls|> <end_of_turn>
    <|endoftext|> </s> <|eom_id|> <EOT> _<EOT> [EOT] [EOS] <|end_of_text|> <end_of_utterance> <eos> <turn|>
    <|tool_response> <｜end▁of▁sentence｜> <|eot|> [e~[ <|ifm|im_end|>"""
# So is one of each of these lists, unless the file gives an id for one of the roles before it.
_INFILLING = {
    "fim_pre prefix": "<|fim_prefix|> <fim-prefix> <fim_prefix> <｜fim▁begin｜> <PRE> ▁<PRE> <|code_prefix|> "
    "<|prefix|> <|plamo:fim_prefix|>",
    "fim_suf suffix": "<|fim_suffix|> <fim-suffix> <fim_suffix> <｜fim▁hole｜> <SUF> ▁<SUF> <|code_suffix|> "
    "<|suffix|> <|plamo:fim_suffix|>",
    "fim_mid middle": "<|fim_middle|> <fim-middle> <fim_middle> <｜fim▁end｜> <MID> ▁<MID> <|code_middle|> "
    "<|middle|> <|plamo:fim_middle|>",
    "fim_pad": "<|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD]",
    "fim_rep": "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>",
    "fim_sep": "<|file_sep|> <|plamo:file_separator|>",
}
# gpt-oss's, which are found in any text.
_HARMONY = "<|channel|> <|message|> <|start|> <|constrain|>"


def c_strings(texts: list[str]) -> list[str]:
    """Cut the texts short as C does. llama.cpp reads a token or a merge only up to its first NUL."""
    return [text.partition("\0")[0] for text in texts] if "\0" in "".join(texts) else texts


class Tokens:
    def __init__(self, header: Header) -> None:
        self.header = header
        listed = header.texts(PREFIX + "tokens")
        if not listed:
            raise Error(f"the GGUF file has no {PREFIX}tokens")
        self.texts = [text or f"[EMPTY_{id}]" for id, text in enumerate(c_strings(listed))]
        self.ids = {text: id for id, text in enumerate(self.texts)}
        if len(self.ids) < len(self.texts):
            raise Error(f"the token {Counter(self.texts).most_common(1)[0][0][:80]!r} is listed twice")
        self.stated_kinds = self._for_each_token("token_type", Kind.NORMAL, "int32")
        self.kinds = self.stated_kinds.astype(np.int32)
        self._mend_kinds()

    def scores(self) -> NDArray[np.float32]:
        scores = self._for_each_token("scores", 0, "float32", "int32").astype(np.float32)
        if np.isnan(scores).any():
            raise Error(f"the score of token {np.isnan(scores).argmax():,} is not a number")
        return scores

    def role(self, name: str, default: int | None = None) -> int | None:
        """Return the id of the token that has a role. An id past the last token counts as none."""
        ids = (self.header.number(f"{PREFIX}{name}_token_id"), default)
        return next((id for id in ids if id is not None and id < len(self.texts)), None)

    def added(self) -> tuple[AddedToken, ...]:
        """Return the tokens that are sought in the text before all else."""
        ids = np.flatnonzero(np.isin(self.kinds, [Kind.CONTROL, Kind.UNKNOWN, Kind.USER_DEFINED])).tolist()
        lstrip, rstrip = self._stripping({self.texts[id] for id in ids})
        return tuple(
            AddedToken(
                id,
                self.texts[id],
                special=bool(self.kinds[id] != Kind.USER_DEFINED),
                lstrip=self.texts[id] == lstrip,
                rstrip=self.texts[id] in rstrip,
            )
            for id in ids
        )

    def _for_each_token(self, name: str, default: int, *types: str) -> NDArray[np.int32 | np.float32]:
        values = self.header.numbers(PREFIX + name, *types)
        if values is None:
            return np.full(len(self.texts), default)
        if len(values) < len(self.texts):
            raise Error(f"{PREFIX}{name} has {len(values):,} values for {len(self.texts):,} tokens")
        return values[: len(self.texts)]

    def _mend_kinds(self) -> None:
        def present(names: str) -> list[int]:
            return sorted(self.ids[name] for name in names.split() if name in self.ids)

        self.kinds[present(_ENDINGS)] = Kind.CONTROL
        if self.header.text(PREFIX + "pre") == "flint":
            self.kinds[present("<|user|> <|observation|>")] = Kind.CONTROL
        for roles, names in _INFILLING.items():
            if all(self.role(role) is None for role in roles.split()):
                # Of several, llama.cpp takes the first in a hash table.
                self.kinds[present(names)[:1]] = Kind.CONTROL
        self.kinds[present(_HARMONY)] = Kind.USER_DEFINED
        if present("<|call|> <|calls|>") and present("<|return|> <|flush|>"):
            self.kinds[present("<|end|>")] = Kind.USER_DEFINED
        if present("<|tool_response>") or '<rfl:parameter name="' in self.ids or self._ends_as_plamo():
            self.kinds[present("</s>")] = Kind.NORMAL

    def _ends_as_plamo(self) -> bool:
        return self.ids.get("<|plamo:eos|>", -1) in (self.role("eos"), self.role("eot"))

    def _stripping(self, added: set[str]) -> tuple[str | None, set[str]]:
        """Return the token that takes the white space before it, and those that take what follows them."""

        def names(key: str, *parts: str) -> bool:
            return any(part in (self.header.text(key) or "").lower() for part in parts)

        if names(PREFIX + "pre", "jina-v2-de", "jina-v2-es", "jina-v2-code", "mmbert"):
            return "<mask>", set()
        if names("general.architecture", "nomic-bert-moe", "jina-bert-v3"):
            return "<mask>", set()
        if names("general.name", "phi-3", "phi3"):
            return None, added - {"<unk>", "<s>", "<|endoftext|>"}
        return "[MASK]" if names("general.name", "modern-bert") else None, set()
