"""What a slow command shows, in a log and on a terminal."""

import io
import re
import sys
import time

import pytest

from curvbench.core import heartbeat
from curvbench.core.progress import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def screen(self):
        """The lines as they end up, each overwritten after its carriage returns."""
        lines = []
        for written in self.getvalue().split("\n"):
            line = ""
            for part in written.split("\r"):
                line = part + line[len(part) :]
            lines.append(line.rstrip())
        return lines


def wait_for(stream, pattern):
    for _ in range(6000):
        if re.search(pattern, stream.getvalue()):
            return
        time.sleep(0.01)
    pytest.fail(f"{pattern!r} is not in {stream.getvalue()!r}")


def test_a_log_gets_the_counts_and_the_time(monkeypatch, capsys):
    monkeypatch.setattr(heartbeat, "LOG_SECONDS", 0.01)
    monkeypatch.setattr(sys, "stderr", log := io.StringIO())
    with heartbeat.heartbeat("Working"):
        wait_for(log, r"^\[0:\d\d:\d\d\] Working\n")
        with progress("Writing", 8) as advance, progress("Solving", None):
            advance(3, note="slowly")
            wait_for(log, r"\] Writing 3/8 slowly; Solving 0/\?\n")
    assert "Solving" not in capsys.readouterr().out


def test_a_quick_command_adds_nothing(capsys):
    with heartbeat.heartbeat("Working"):
        print("result")
    assert capsys.readouterr() == ("result\n", "")


def test_the_clock_on_a_terminal_leaves_no_trace(monkeypatch):
    monkeypatch.setattr(heartbeat, "TERMINAL_SECONDS", 0.01)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stdout", terminal := Terminal())
    monkeypatch.setattr(sys, "stderr", terminal)
    with heartbeat.heartbeat("Working"):
        wait_for(terminal, r"Working 0:\d\d:\d\d")
        print("a", end="")
        time.sleep(0.05)
        print("b")
        wait_for(terminal, r"b\nWorking")
    assert terminal.screen() == ["ab", ""]
