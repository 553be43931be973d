"""Gathers the pages in build/manual, and has Sphinx turn them into site/. A warning fails it."""

import shutil
import sys
from pathlib import Path

from sphinx.cmd.build import build_main

from manual import Pages
from manual.navigation import contents
from manual.pictures import illustrated
from manual.reference import reference_pages
from manual.sources import with_linked_files

HERE = Path(__file__).resolve().parent


def build(root: Path, reference: Pages) -> int:
    docs, stage, site = root / "docs", root / "build" / "manual", root / "site"
    pages: Pages = {}
    for path in sorted(docs.rglob("*.md")):
        pages |= illustrated(path, path.relative_to(docs).as_posix())
    pages = with_linked_files(pages, docs) | reference
    pages["index.md"] += contents(pages)

    for folder in (stage, site):
        shutil.rmtree(folder, ignore_errors=True)
    for place, content in pages.items():
        (stage / place).parent.mkdir(parents=True, exist_ok=True)
        (stage / place).write_bytes(content.encode() if isinstance(content, str) else content)
    options = ["--quiet", "--fail-on-warning", "--conf-dir", HERE, "-d", stage / ".doctrees"]
    return build_main(list(map(str, [*options, stage, site])))


if __name__ == "__main__":
    sys.exit(build(HERE.parent, reference_pages()))
