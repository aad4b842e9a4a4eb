import json
import sys

import bytemill

TEXT = "é \x1b[2J \x7f \x9b \\\u202e \u2066 \u2028 end"


def test_json_on_a_terminal_has_the_same_value(in_process, tmp_path, monkeypatch):
    bytemill.train([TEXT], 256).save(tmp_path / "bytes")
    (tmp_path / "a\u202e.txt").write_text(TEXT, encoding="utf-8")
    line = ["chunk", "a\u202e.txt", "-t", "bytes", "--max-tokens", 99, "-o", "-"]
    piped = in_process(*line).out
    monkeypatch.setattr(sys.stdout.buffer, "isatty", lambda: True)
    shown = in_process(*line).out
    assert json.loads(shown) == json.loads(piped) and json.loads(shown)["text"] == TEXT
    assert shown.removesuffix("\n").isprintable() and "é" in shown and "\x9b" in piped
