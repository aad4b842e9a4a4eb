import io
import sys
import time

import pytest

from bytemill.cli.progress import quantity, show_progress


def report(monkeypatch, updates):
    """Report each update at the second that it starts with."""
    now = 0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    with show_progress() as progress:
        for second, *update in updates:
            now = second
            progress(*update)


def test_plain_lines_come_seldom_and_at_the_end_of_each_stage(monkeypatch, capsys):
    reading = [(second, "reading", second * 2_000_000, 30_000_000) for second in range(16)]
    report(monkeypatch, [*reading, (15, "merging", 0, None, "merges"), (17, "merging", 5000, None, "merges")])
    assert capsys.readouterr() == (
        "",
        "reading: 20.0 MB of 30.0 MB, 2.0 MB/s, 0:00:05 left\n"
        "reading: 30.0 MB, 2.0 MB/s, 15.0 s\n"
        "merging: 5,000 merges, 2,500 merges/s, 2.0 s\n",
    )


def test_resumed_work_does_not_count_towards_the_rate(monkeypatch, capsys):
    report(monkeypatch, [(0, "reading", 900, 1000), (2, "reading", 920, 1000)])
    assert "10 bytes/s, 0:00:08 left" in capsys.readouterr().err


def test_a_terminal_gets_a_bar_with_rate_and_time_left(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    report(monkeypatch, [(0, "[red]a", 0, 4000), (1, "[red]a", 1000, 4000)])
    shown = terminal.getvalue()
    assert "[red]a" in shown and "━" in shown and "1.0 kB/s, 0:00:03 left" in shown


@pytest.mark.parametrize(("number", "text"), [(0, "0 bytes"), (999, "999 bytes"), (1_308_000_000, "1.3 GB")])
def test_quantity(number, text):
    assert quantity(number) == text


def test_a_short_stage_has_no_rate(monkeypatch, capsys):
    report(monkeypatch, [(0, "reading", 0, 2_000_000), (0.001, "reading", 2_000_000, 2_000_000)])
    assert capsys.readouterr().err == "reading: 2.0 MB, 0.0 s\n"


def test_a_stage_lasts_until_the_next_begins(monkeypatch, capsys):
    report(monkeypatch, [(0, "reading", 0, 4000), (0.001, "reading", 4000, 4000), (2, "merging", 0, 1)])
    assert capsys.readouterr().err.startswith("reading: 4.0 kB, 2.0 kB/s, 2.0 s\n")
