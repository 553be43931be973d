"""Sphinx's settings."""

import re

import hmmc

project = html_title = "hmmc"
release = hmmc.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

html_theme = "furo"
html_copy_source = html_show_copyright = False
highlight_language = "text"
myst_heading_anchors = 4

autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "none"
napoleon_numpy_docstring = False
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"


def keep_colons(app, what, name, value, options, lines):
    """Napoleon would take what comes before a colon for a type, or a second name for one."""
    if what in ("attribute", "property") and lines:
        lines[0] = f": {lines[0]}"
    lines[:] = [
        re.sub(r"^ +\w+(, \w+)+:", lambda names: names[0].replace(", ", ","), line)
        for line in lines
    ]


def mark_code(app, what, name, value, options, lines):
    """Docstrings mark code as Markdown does, with single backticks that a letter may follow."""
    lines[:] = re.sub(r"(?<!`)`([^`]+)`(?!`)", r"\\ ``\1``\\ ", "\n".join(lines)).split("\n")


def is_foreign(app, what, name, value, skip, options):
    """Leaves out the methods that a class inherits from outside hmmc."""
    owner = getattr(value, "__objclass__", value)  # A compiled method has no module of its own.
    home = getattr(owner, "__module__", None) or ""
    return skip or (callable(value) and not home.startswith("hmmc"))


def setup(app):
    app.connect("autodoc-process-docstring", keep_colons, priority=400)  # Before Napoleon.
    app.connect("autodoc-process-docstring", mark_code, priority=600)  # After Napoleon.
    app.connect("autodoc-skip-member", is_foreign)
