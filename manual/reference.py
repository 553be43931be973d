"""The reference pages: every name that hmmc or one of its public modules exports."""

import inspect
from importlib import import_module
from types import ModuleType

import hmmc
from manual import Pages

# A top-level name goes on the page of the package that defines it, or else on the first.
TITLES = {
    "models": "Models and results",
    "emissions": "Emission families",
    "fitting": "Fitting",
    "online": "Online",
}


def reference_pages() -> Pages:
    pages = {key: [heading(title)] for key, title in TITLES.items()}
    for name in hmmc.__all__:
        package = getattr(hmmc, name).__module__.removeprefix("hmmc.").partition(".")[0]
        pages[package if package in TITLES else "models"].append(entry(hmmc, name))
    for key in hmmc._OPTIONAL_PARTS:
        module = import_module(f"hmmc.{key}")
        pages[key] = [heading(module.__name__), f".. automodule:: {module.__name__}"]
        own = [name for name in module.__all__ if not is_top_level(module, name)]
        pages[key] += [entry(module, name) for name in own]
    return {f"reference/{key}.rst": "\n\n".join(parts) + "\n" for key, parts in pages.items()}


def is_top_level(module: ModuleType, name: str) -> bool:
    return name in hmmc.__all__ and getattr(hmmc, name) is getattr(module, name)


def heading(title: str) -> str:
    return f"{title}\n{'=' * len(title)}"


def entry(module: ModuleType, name: str) -> str:
    value, path = getattr(module, name), f"{module.__name__}.{name}"
    if not value.__doc__:
        raise ValueError(f"{path} is public, but has no docstring")
    if not inspect.isclass(value):
        return f".. autofunction:: {path}"
    lines = [f".. autoclass:: {path}", ":members:"]
    if issubclass(value, tuple):
        lines.append(f":exclude-members: {', '.join(value._fields)}")
    elif hmmc.Emissions not in value.__mro__[1:]:  # What families inherit is told once.
        lines.append(":inherited-members:")
    return "\n   ".join(lines)
