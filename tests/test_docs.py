"""Runs the Python blocks of each page, and each example, as a program in an empty folder.

The examples that the gallery draws are left to `make docs`, which runs them for their pictures.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[1]
GALLERY = (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8")
DRAWN = re.findall(r"\n\n\[.+\]\(\.\./(examples/\w+\.py)\)(?=\n\n)", GALLERY)
EXAMPLES = sorted(set(ROOT.glob("examples/*.py")) - {ROOT / name for name in DRAWN})


def python_in(markdown):
    """The page's Python blocks as one script, each line at its line number in the page."""
    lines = []
    for token in MarkdownIt().parse(markdown):
        if token.type == "fence" and token.info.split()[:1] == ["python"]:
            lines += [""] * (token.map[0] + 1 - len(lines))
            lines += token.content.splitlines()
    return "\n".join(lines)


def run(script, folder):
    result = subprocess.run(
        [sys.executable, "-X", "utf8", "-W", "error::RuntimeWarning", script],
        cwd=folder,
        env=os.environ | {"MPLBACKEND": "Agg"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    assert result.returncode == 0, result.stderr


def run_page(markdown, folder):
    script = folder / "page.py"
    script.write_text(python_in(markdown), encoding="utf-8")
    run(script, folder)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))], ids=lambda path: path.name
)
def test_page(page, tmp_path):
    run_page(page.read_text(encoding="utf-8"), tmp_path)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_example(example, tmp_path):
    run(example, tmp_path)


def test_a_broken_block_fails_at_its_line(tmp_path):
    page = "```python\nzero = 0\n```\n```sh\nmake\n```\n- Then:\n  ```python\n  1 / zero\n  ```\n"
    with pytest.raises(AssertionError, match=r"(?s)line 9,.*ZeroDivisionError"):
        run_page(page, tmp_path)
