def test_unknown_command_is_one_message(command):
    assert "No such command" in command("tokenise", fails=True).stderr


def test_sample_text_is_varied(sample_text):
    assert len(sample_text.encode()) > 1_000_000
    assert {len(character.encode()) for character in set(sample_text)} == {1, 2, 3, 4}
