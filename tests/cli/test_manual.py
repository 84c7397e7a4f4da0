"""The manual's `sh` and `python` examples run as they are written."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [
    "your-model.md",
    "your-equation.md",
    "probes.md",
    "clusters.md",
    "flat.md",
    "leaderboard.md",
]


@pytest.mark.parametrize("page", PAGES)
def test_examples(page, cli):
    shutil.copytree(ROOT / "examples", "examples")
    blocks = re.findall(
        r"```(sh|python)\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S
    )
    assert blocks
    for language, text in blocks:
        if language == "python":
            exec(text, {})
            continue
        for line in text.replace("\\\n", "").splitlines():
            match shlex.split(line, comments=True):
                case ["curvbench", *arguments]:
                    outcome = cli(*arguments)
                    assert outcome.code == 0, outcome.err
                case ["python", *arguments]:
                    subprocess.run([sys.executable, *arguments], check=True)
                case words:
                    assert not words
