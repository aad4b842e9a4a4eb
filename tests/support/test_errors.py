import pickle

import pytest

from bytemill.errors import Error, TokenizerWarning, for_command, marked, option


@pytest.mark.parametrize("kind", [Error, TokenizerWarning])
def test_options_are_keywords_in_python_and_flags_in_the_command(kind):
    inner = kind(f"{option('shard_size')}, {option('eot', 'none')}, {option('format', flag='--to')}")
    error = pickle.loads(pickle.dumps(kind(f"{marked(inner)} or {option('overwrite', True)}")))
    assert error.args == (str(error),) == ("shard_size, eot='none', format or overwrite=True",)
    assert for_command(error) == "--shard-size, --eot none, --to or --overwrite"


def test_a_users_text_is_left_as_it_is():
    text = r"{shard_size} `rank` \1 a_b"
    assert str(Error(text)) == for_command(Error(text)) == for_command(ValueError(text)) == text
