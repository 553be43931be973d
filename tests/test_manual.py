"""Builds small manuals, to see that the site's builder adds what it should and refuses faults."""

from types import ModuleType

import pytest

pytest.importorskip("sphinx")

import hmmc
from manual.__main__ import build
from manual.reference import entry, reference_pages

DRAWS = "import matplotlib.pyplot as plt\nplt.figure(figsize=(1, 1))\nprint(6 * 7)\nplt.show()\n"
GALLERY = "# Gallery\n\n[A picture](../examples/one.py)\n"


def repository(root, files):
    plain = {"README.md": "# Read me\n\n[Home](docs/index.md#home)", "docs/index.md": "# Home\n"}
    for name, text in (plain | files).items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root


def test_unnamed_pages_linked_files_and_pictures_are_included(tmp_path):
    page = (
        f"# Novelty\n\n[A header](../one.h)\n\n```python\n{DRAWS}```\n\n<!-- picture: Empty -->\n"
    )
    files = {"docs/new.md": page, "docs/gallery.md": GALLERY, "examples/one.py": DRAWS}
    assert build(repository(tmp_path, files | {"one.h": "int declared;"}), {}) == 0
    site = {path.name: path.read_text("utf-8") for path in (tmp_path / "site").rglob("*.html")}
    assert 'href="new.html">Novelty' in site["index.html"]
    assert 'href="source/one.h.html"' in site["new.html"] and "declared" in site["one.h.html"]
    assert 'src="_images/new-1.png"' in site["new.html"]
    assert 'src="_images/gallery-1.png"' in site["gallery.html"] and ">42<" in site["gallery.html"]
    assert (tmp_path / "site/_images/gallery-1.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("target", ["absent.md", "../absent.py", "index.md#absent"])
def test_a_broken_link_fails_the_build(target, tmp_path, capsys):
    assert build(repository(tmp_path, {"docs/a.md": f"# A\n\nSee [this]({target})."}), {}) != 0
    assert "absent" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("source", "message"),
    [("1 / 0", "division"), ("pass", "nothing was drawn"), ("raise SystemExit", "stopped early")],
)
def test_a_faulty_example_fails_the_build(source, message, tmp_path):
    repository(tmp_path, {"docs/gallery.md": GALLERY, "examples/one.py": source})
    with pytest.raises(Exception, match=message):
        build(tmp_path, {})


def test_the_reference_has_every_public_name_and_needs_docstrings():
    words = set(" ".join(reference_pages().values()).split())
    assert {f"hmmc.{name}" for name in hmmc.__all__} <= words
    assert {"hmmc.plot.states", "hmmc.profile.Profile", "hmmc.reference.viterbi"} <= words
    module = ModuleType("bare")
    module.silent = lambda: None
    with pytest.raises(ValueError, match=r"bare\.silent is public"):
        entry(module, "silent")
