"""Makes the manual's pictures by running its code, so that none is stored or goes stale.

- A line `<!-- picture: description -->` shows what the page's Python blocks have drawn since the
  last such line.
- A paragraph that is only a link to an example, `[description](../examples/name.py)`, shows that
  example's picture, output and source.

All of it runs in this process, to import matplotlib and pandas once.
"""

import io
import re
import sys
import tempfile
import warnings
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import Any
from unittest.mock import patch

from matplotlib import pyplot

from manual import Pages

pyplot.switch_backend("Agg")

BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PICTURE = re.compile(r"^<!-- picture: (.+) -->$", re.MULTILINE)
EXAMPLE = re.compile(r"(?<=\n\n)\[(.+)\]\((\.\./examples/\w+\.py)\)$(?!\n.)", re.MULTILINE)


def illustrated(page: Path, place: str) -> Pages:
    """The page, to be put at `place`, and its pictures beside it."""
    pictures: Pages = {}

    def shown(description: str) -> str:
        """Markdown for the open figures."""
        if not pyplot.get_fignums():
            raise ValueError(f"{place}: nothing was drawn for {description!r}")
        images = []
        for figure in map(pyplot.figure, pyplot.get_fignums()):
            image, ending = io.BytesIO(), f"-{len(pictures) + 1}.png"
            figure.savefig(image, dpi=120)
            pictures[place.removesuffix(".md") + ending] = image.getvalue()
            images.append(f"![{description}]({page.stem}{ending})")
        pyplot.close("all")
        return "\n\n".join(images)

    def example(link: re.Match[str]) -> str:
        script = page.parent / link[2]
        source = script.read_text("utf-8")
        output = run(source, str(script), {})
        parts = [
            shown(link[1]),
            f"````console\n$ python examples/{script.name}\n{output}````",
            "<details><summary>The program</summary>",
            f"````python\n{source}````",
            "</details>",
        ]
        return "\n\n".join(parts)

    *parts, rest = PICTURE.split(page.read_text("utf-8"))
    text, namespace = "", {}
    for before, description in zip(parts[::2], parts[1::2], strict=True):
        run("".join(BLOCK.findall(before)), place, namespace)
        text += before + shown(description)
    return {place: EXAMPLE.sub(example, text + rest), **pictures}


def run(source: str, name: str, namespace: dict[str, Any]) -> str:
    """Runs code as a program with no arguments, in an empty folder. Returns what it printed."""
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        patch.object(sys, "argv", [name]),
        patch.object(pyplot, "show"),
        warnings.catch_warnings(action="error", category=RuntimeWarning),
        redirect_stdout(io.StringIO()) as output,
    ):
        namespace.update(__name__="__main__", __file__=name)
        try:
            exec(compile(source, name, "exec"), namespace)
        except SystemExit as stop:
            raise RuntimeError(f"{name} stopped early: {stop}") from None
    return output.getvalue()
