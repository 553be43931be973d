"""Gives a page to the README, and to each file or folder outside docs/ that a page links to.

Links are written to work in the repository. One to a file that does not exist is left as it is,
for Sphinx to refuse.
"""

import posixpath
import re
from pathlib import Path

from manual import Pages

LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[)#])")
LANGUAGES = {".py": "python", ".c": "c", ".h": "c"}
PICTURES = (".png", ".svg", ".jpg")


def with_linked_files(own: Pages, docs: Path) -> Pages:
    root, pages = docs.parent, dict(own)
    waiting = [(place, (docs / place).parent) for place in own if place.endswith(".md")]

    def place_of(path: Path) -> str:
        """Where a file of the repository is in the site. It is added on first use."""
        if path == docs:
            return "index.md"
        if path.is_relative_to(docs) and path.suffix == ".md":
            return path.relative_to(docs).as_posix()
        name = path.relative_to(root).as_posix()
        if path.suffix in PICTURES:
            pages[f"source/{name}"] = path.read_bytes()
            return f"source/{name}"
        place = "readme.md" if name == "README.md" else f"source/{name}.md"
        if place not in pages:
            unlisted = "" if name == "README.md" else "---\norphan: true\nno-search: true\n---\n"
            pages[place] = unlisted + markdown_of(path, name)
            if path.suffix == ".md":
                waiting.append((place, path.parent))
        return place

    def relink(place: str, folder: Path) -> None:
        def moved(link: re.Match[str]) -> str:
            target = (folder / link[0]).resolve()
            if not target.exists() or root not in target.parents:
                return link[0]
            return posixpath.relpath(place_of(target), posixpath.dirname(place) or ".")

        pages[place] = LINK.sub(moved, pages[place])

    place_of(root / "README.md")
    while waiting:
        relink(*waiting.pop())
    return pages


def markdown_of(path: Path, name: str) -> str:
    if path.suffix == ".md":
        return path.read_text("utf-8")
    if path.is_dir():
        body = "\n".join(f"- `{entry.name}`" for entry in sorted(path.glob("[!._]*")))
    else:
        body = f"````{LANGUAGES.get(path.suffix, '')}\n{path.read_text('utf-8').rstrip()}\n````"
    return f"# `{name}`\n\n{body}\n"
