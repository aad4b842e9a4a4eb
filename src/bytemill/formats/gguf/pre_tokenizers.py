"""What llama.cpp does for each name in tokenizer.ggml.pre: a chain of splits, none of which drops any text.

The patterns say what llama.cpp matches, which is not always what the model's own tokenizer does:

- Its classes are those of Unicode 15.1, and it tells capitals from small letters only in ASCII.
- It reads all white space outside ASCII as a vertical tab, so no range of characters has any.
"""

from string import Template

from msgspec import Struct

from bytemill import unicode
from bytemill.errors import UnsupportedError
from bytemill.formats.gguf.tokens import MARK_SPACES
from bytemill.patterns import sets
from bytemill.spec import Behavior, Lowercase, Normalizer, Pattern, Replace, Split, UnicodeForm
from bytemill.unicode import Ranges
from bytemill.unicode.llama_cpp import NEW_IN_UNICODE_16, from_hex


def _spelled(ranges: Ranges) -> str:
    return "".join("-".join(rf"\x{{{code:X}}}" for code in sorted({*ends})) for ends in ranges)


def _category(name: str) -> str:
    """Return a general category as Unicode 15.1 has it, in brackets."""
    newer = sets.intersection(unicode.ranges(name), NEW_IN_UNICODE_16)
    return rf"[\p{{{name}}}&&[^{_spelled(newer)}]]"


def _class(listed: str) -> str:
    return f"[{_spelled(sets.difference(from_hex(listed), unicode.ranges('White_Space')))}]"


# In these, $L, $M, $N, $P and $S stand for the categories.
_CONTRACTION = "'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])"
_LEAD = r"[^\r\n$L$N]?"
_SYMBOLS = r" ?[^\s$L$N]+"
_SPACES = r"\s+(?!\S)|\s+"
_LINES = rf"\s*[\r\n]+|{_SPACES}"
_GPT2 = rf"'s|'t|'re|'ve|'m|'ll|'d| ?$L+| ?$N+|{_SYMBOLS}|{_SPACES}"
_THREE_DIGITS = "[0-9]{3}"
_WORD_WITHOUT_STOPS = r" ?[^()|\s.,!?…。，、।۔،]+"
_DEEPSEEK_WORDS = r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n$L$P$S]?[$L$M]+| ?[$P$S]+"
_DEEPSEEK_V3 = rf"{_DEEPSEEK_WORDS}[\r\n]*|{_LINES}"
_NEWLINES = r"[^\n]+|\n+"
# Numbers in threes from the right: 1, 234, 567. llama.cpp splits only after each match of these, and only
# before each match of the last.
_THOUSANDS = ("$N{1,}", r"(?<!$N)$N{1,2}(?=(?:$N{3})+\z)", "$N{3}")
_ASCII_THOUSANDS = "[0-9]{3}(?=(?:[0-9]{3})*(?![0-9]))"
_BEHAVIORS: dict[str, Behavior] = dict.fromkeys(_THOUSANDS, "merged_with_previous")
_BEHAVIORS[_ASCII_THOUSANDS] = "merged_with_next"
_BEHAVIORS["▁"] = "merged_with_next"

_CJK = _class("800-9FA5 AC00-D7FF") + "+"
_KANJI_AND_KANA = _class("3040-30FF 4E00-9FA5") + "+"
_HAN = _class("3400-4DBF 4E00-9FFF F900-FAFF 20000-2A6DF 2A700-2EBEF 2F800-2FA1F")
_ASIAN = _class("E40-EFF 1000-109F 1100-11FF 1780-17FF 2F00-2FDF 3040-30FF 3400-4DBF 4E00-FAFF FF65-FF9F")
_CASED = _class(
    """41-5A 61-7A B5 C0-D6 D8-F6 F8-1BA 1BC-1BF 1C4-293 295-2AF 370-373 376-377 37B-37D 37F 386 388-38A 38C
    38E-3A1 3A3-3F5 3F7-481 48A-52F 531-556 10A0-10C5 13A0-13F5 13F8-13FD 1C90-1CBA 1CBD-1CBF 1D00-1D2B
    1D6B-1D77 1D79-1D9A 1E00-1F15 1F18-1F1D 1F20-1F45 1F48-1F4D 1F50-1F57 1F59 1F5B 1F5D 1F5F-1F7D 1F80-1FB4
    1FB6-1FBC 1FBE 1FC2-1FC4 1FC6-1FCC 1FD0-1FD3 1FD6-1FDB 1FE0-1FEC 1FF2-1FF4 1FF6-1FFC 2102 2107 210A-2113
    2115 2119-211D 2124 2126 2128 212A-212D 212F-2134 2139 213C-213F 2145-2149 214E 2183-2184 2C00-2C7B
    2C7E-2CE4 2CEB-2CEE 2CF2-2CF3 A640-A66D A680-A69B A722-A76F A771-A787 A78B-A78E AB70-ABBF FB00-FB06
    FB13-FB17 FF21-FF3A FF41-FF5A 10400-1044F 104B0-104D3 104D8-104FB 10C80-10CB2 10CC0-10CF2 118A0-118DF
    1E900-1E943"""
)
_YOUTU_SCRIPTS = "+|".join(
    map(
        _class,
        ["3131-318E AC00-D7A3", "2014 2018-2019 201C-201D 2026 3001-303F FE30-FE4F FF01 FF0C FF1A-FF1B"]
        + ["3105-312F", "3040-30FF 4E00-9FA5"],
    )
)


def _like_llama3(
    digits: str, word: str = "$L+", symbols: str = _SYMBOLS + r"[\r\n]*", rest: str = _LINES
) -> str:
    return f"{_CONTRACTION}|{_LEAD}{word}|{digits}|{symbols}|{rest}"


def _like_gpt4o(digits: str, suffix: str = f"(?:{_CONTRACTION})?", *, by_case: bool = True) -> str:
    upper, lower = "[[$L$M]&&[^a-z]]", "[[$L$M]&&[^A-Z]]"
    words = [f"{upper}*{lower}+", f"{upper}+{lower}*"] if by_case else ["[$L$M]+"]
    return "|".join([*(_LEAD + word + suffix for word in words), digits, _SYMBOLS + r"[\r\n/]*", _LINES])


class PreTokenizer(Struct, frozen=True):
    patterns: tuple[str, ...]
    ignore_merges: bool = False
    adds_bos: bool = False
    # Otherwise it merges characters.
    byte_level: bool = True
    normalizers: tuple[Normalizer, ...] = ()
    # Where the file gives no id for BOS, llama.cpp takes 11.
    guesses_bos: bool = True
    # A run of newlines that is a token gets that token, whatever the merges say.
    whole_newlines: bool = False

    def splits(self) -> tuple[Split, ...]:
        classes = {name: _category(name) for name in "LMNPS"}
        return tuple(
            Split(
                Pattern(Template(source).substitute(classes), "tokenizers"),
                _BEHAVIORS.get(source, "isolated"),
            )
            for source in self.patterns
        )


def _replace(source: str, content: str) -> Replace:
    return Replace(Pattern(source, "tokenizers"), content)


def _with_marks(*patterns: str, more: tuple[Normalizer, ...] = (), **options: bool) -> PreTokenizer:
    """Return a pre-tokenizer that merges characters, with a mark for each space, as SentencePiece does."""
    return PreTokenizer((_NEWLINES, *patterns), byte_level=False, normalizers=(MARK_SPACES, *more), **options)


# For llama.cpp, capitals that are newer than Unicode 15.1 have no small form. U+FFFF has no token either.
LOWERCASE = (_replace(_class("A7CB A7D2 A7D4 A7DC"), "\uffff"), Lowercase())
_TEKKEN = (_like_gpt4o("$N", ""),)
_RAON_LETTER = f"[$L&&[^{_KANJI_AND_KANA[:-1]}]]$M*"
_RUNS_OF_SPACES = "".join(rf"\s{{{2**power}}}(?!\S)|" for power in range(9, 1, -1)) + r"\s{1,2}(?!\S)|\s"
_BY_NAMES = {
    "default": PreTokenizer((r"[$P$$+<=>\^~|]+", _GPT2, "$N+", _THREE_DIGITS)),
    "falcon": PreTokenizer((r"[$P$$+<=>\^~|`]+", _GPT2, _THREE_DIGITS)),
    "gpt-2 phi-2 jina-es jina-de gigachat jina-v2-es jina-v2-de a.x-4.0 mellum modern-bert jina-v1-en "
    "jina-v2-code roberta-bpe exaone4 mpt olmo jais trillion granite-docling": PreTokenizer((_GPT2,)),
    "starcoder refact command-r smollm codeshell exaone minerva-7b mellum2": PreTokenizer(("$N", _GPT2)),
    "llama3 llama-v3 llama-bpe falcon3 falcon-h1 midm-2.0 lfm2 jina-v5-nano": PreTokenizer(
        (_like_llama3("$N{1,3}"),), ignore_merges=True, adds_bos=True
    ),
    "dbrx smaug-bpe": PreTokenizer((_like_llama3("$N{1,3}"),)),
    "chatglm-bpe": PreTokenizer((_like_llama3("$N{1,3}"),), guesses_bos=False),
    "glm4 glm5": PreTokenizer((_like_llama3("$N{1,3}"),), ignore_merges=True, guesses_bos=False),
    "minicpm5": PreTokenizer(("$N{1,3}", _like_llama3("$N+")), ignore_merges=True),
    "k2-horizon": PreTokenizer(("'ſ|" + _like_llama3("$N{1,3}", r"[$L$M\x{200C}\x{200D}]+"),)),
    "laguna": PreTokenizer((_NEWLINES, _like_llama3("$N"))),
    "ufakzeka": PreTokenizer((_like_llama3("$N").removeprefix(_CONTRACTION + "|"),)),
    "qwen2 deepseek-r1-qwen kormo f2llmv2 megrez stablelm2 hunyuan solar-open grok-2 bailingmoe bailingmoe2 "
    "llada-moe domyn-edge": PreTokenizer((_like_llama3("$N"),)),
    "qwen35": PreTokenizer((_like_llama3("$N", "[$L$M]+", r" ?[^\s$L$M$N]+[\r\n]*"),)),
    "seed-coder": PreTokenizer((_like_llama3("$N", symbols=_SYMBOLS),)),
    "exaone-moe": PreTokenizer((_like_llama3("$N", "$L(?:[$L$M]| $L)*", _SYMBOLS + r"[\r\n/]?"),)),
    "jais-2": PreTokenizer((_like_llama3("$N{1,3}", rest=rf"\s*[\r\n]+|{_RUNS_OF_SPACES}"),)),
    "tekken pixtral": PreTokenizer(_TEKKEN, ignore_merges=True, adds_bos=True),
    "tekken-num3": PreTokenizer((_like_gpt4o("$N+", ""), *_THOUSANDS[1:]), ignore_merges=True, adds_bos=True),
    "nemotron-3.5-embed": PreTokenizer(
        _TEKKEN,
        ignore_merges=True,
        adds_bos=True,
        normalizers=tuple(Replace(Pattern(f"{start}\u200c", "literal"), start) for start in "[<"),
    ),
    "gpt-4o llama4 kanana2 minimax-m2 talkie": PreTokenizer((_like_gpt4o("$N{1,3}"),)),
    "granite-embed-multi-97m": PreTokenizer((_like_gpt4o("$N{1,3}"),), ignore_merges=True),
    "inkling2": PreTokenizer((_like_gpt4o("$N{1,3}"),), ignore_merges=True, guesses_bos=False),
    "tiny_aya cohere2moe": PreTokenizer((*_THOUSANDS, _like_gpt4o("$N{1,3}", by_case=False))),
    "youtu": PreTokenizer((_YOUTU_SCRIPTS + "+", _like_gpt4o("$N", by_case=False)), ignore_merges=True),
    "deepseek-llm": PreTokenizer(
        (r"[\r\n]", rf"\s?{_CASED}+", r"\s?[!-/:-~！-／：-～‘-‟、。]+", r"\s+\z", _CJK, "$N+")
    ),
    "deepseek-coder": PreTokenizer((r"[\r\n]", r"\s?$L+", r"\s?$P+", _CJK, "$N")),
    "deepseek-v3 hunyuan-dense joyai-llm hy_v4": PreTokenizer(("$N{1,3}", _KANJI_AND_KANA, _DEEPSEEK_V3)),
    "spark2_5": PreTokenizer(("$N{1,3}", _KANJI_AND_KANA, rf"{_DEEPSEEK_WORDS}|[\r\n]|{_SPACES}", "$N")),
    "flint": PreTokenizer(
        ("$N{1,3}", _KANJI_AND_KANA, rf"{_LEAD}[$L$M]+(?:{_CONTRACTION})?| ?[$P$S]+[\r\n]*|{_LINES}")
    ),
    "raon": PreTokenizer(
        (
            rf" ?{_KANJI_AND_KANA}|(?: ?{_RAON_LETTER})+|$N+|{_SYMBOLS}[\r\n/]*|{_LINES}",
            *_THOUSANDS[1:],
        ),
        normalizers=(UnicodeForm("NFC", tokenizers1=True),),  # Of our two sets of data, this is the nearer.
    ),
    "afmoe": PreTokenizer((*_THOUSANDS, _ASIAN + "+", _DEEPSEEK_V3)),
    "kimi-k2": PreTokenizer(
        (rf"{_HAN}+|{_LEAD}[$L&&[^{_HAN}]]+(?:{_CONTRACTION})?|$N{{1,3}}|{_SYMBOLS}[\r\n]*|{_LINES}",)
    ),
    "poro-chat bloom gpt3-finnish": PreTokenizer((_WORD_WITHOUT_STOPS,)),
    "viking": PreTokenizer((_WORD_WITHOUT_STOPS, "$N")),
    "chameleon": PreTokenizer(
        ("<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", r"[\t\n]| {4}| {2}", "$N", r"[$P!-/:-@\[-`{-~]", _GPT2),
        adds_bos=True,
    ),
    "superbpe": PreTokenizer(("$N+", _ASCII_THOUSANDS)),
    "zonos3": PreTokenizer((r"$N{1,3}| ?[^\s$L$N]{2,}[\r\n/]*| +(?!\S)",)),
    "sarvam-moe domyn-small": _with_marks(),
    "gemma4 granite-embed-multi-311m": _with_marks(whole_newlines=True),
    "mmbert": _with_marks("▁", more=(_replace(r"^(?=[^\n▁])", "▁"),), whole_newlines=True),
    "soprano": PreTokenizer(
        ("$N", r"\s+|[_$L$N]+|[^$L$N\s_]+"), byte_level=False, normalizers=(_replace(r"\s+", " "), *LOWERCASE)
    ),
    "whitespace": PreTokenizer((r"\S+",), byte_level=False),
}
PRE_TOKENIZERS = {name: rules for names, rules in _BY_NAMES.items() for name in names.split()}


def pre_tokenizer(name: str) -> PreTokenizer:
    if name not in PRE_TOKENIZERS:
        raise UnsupportedError(f"the GGUF pre-tokenizer {name[:80]!r} is not supported")
    return PRE_TOKENIZERS[name]
