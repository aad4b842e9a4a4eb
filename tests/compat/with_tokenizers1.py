"""The drop-in under tokenizers 1.0. Only the check that installs that release runs this file."""

import pytest
import tokenizers

import bytemill


@pytest.mark.parametrize("compiled", [False, True])
def test_accelerate_declines_in_one_line(vocabularies, compiled):
    tokenizer = tokenizers.Tokenizer.from_file(str(vocabularies / "gpt2.json"))
    given = tokenizer.compile() if compiled else tokenizer
    with pytest.warns(bytemill.TokenizerWarning, match=r"as it is: it is of tokenizers 1\.") as caught:
        assert bytemill.accelerate(given) is given
    assert len(caught) == 1 and "\n" not in str(caught[0].message)
    assert list(tokenizer.compile().encode("Hello, world").ids) == [15496, 11, 995]
