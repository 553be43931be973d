"""Runs the Python blocks of each page, and each example, as a program in an empty folder.

The examples that the gallery draws are left to `make docs`, which runs them for their pictures.
"""

import re
import subprocess
import sys
import traceback
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from matplotlib import pyplot

from manual import pictures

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


def run(source, name):
    try:
        pictures.run(source, str(name), {})
    finally:
        pyplot.close("all")


def test_the_readme_in_a_fresh_interpreter(tmp_path):
    source = python_in((ROOT / "README.md").read_text(encoding="utf-8"))
    command = [sys.executable, "-X", "utf8", "-W", "error::RuntimeWarning", "-c", source]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=120)


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/**/*.md")), ids=lambda path: path.name)
def test_page(page):
    run(python_in(page.read_text(encoding="utf-8")), page)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_example(example):
    run(example.read_text(encoding="utf-8"), example)


def test_a_broken_block_fails_at_its_line():
    page = "```python\nzero = 0\n```\n```sh\nmake\n```\n- Then:\n  ```python\n  1 / zero\n  ```\n"
    with pytest.raises(ZeroDivisionError) as raised:
        run(python_in(page), "page")
    assert traceback.extract_tb(raised.tb)[-1].lineno == 9
