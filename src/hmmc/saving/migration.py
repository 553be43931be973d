"""Opens the pickles of earlier releases, which name classes by modules that have since moved.

`pickle` imports the module that it names and takes the class from it. For a module in `MOVED`, the
importer below supplies a stand-in that fetches each name from where it now is.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any
lazy from pkgutil import resolve_name

# For each earlier module: where its names are now, and those that have gone elsewhere.
MOVED: dict[str, tuple[str, dict[str, str]]] = {
    "hmmc.chain": ("hmmc.inference.chain", {"Counts": "hmmc.saving.migration:FirstCounts"}),
    "hmmc.chains": ("hmmc.inference", {}),
    "hmmc.chains.chain": ("hmmc.inference.chain", {}),
    "hmmc.hmm": ("hmmc.models.hmm", {}),
    "hmmc.learning": ("hmmc.fitting", {}),
    "hmmc.learning.candidate": ("hmmc.fitting.candidate", {}),
    "hmmc.learning.markov": ("hmmc.fitting.markov", {}),
    "hmmc.learning.result": (
        "hmmc.fitting.result",
        {"FitResult": "hmmc.fitting.released:ReleasedFit"},
    ),
    "hmmc.learning.stepwise": ("hmmc.fitting.stepwise", {}),
    "hmmc.logit": ("hmmc.transitions.logit", {}),
    "hmmc.online.contexts": ("hmmc.online.recent", {"Contexts": "types:SimpleNamespace"}),
    "hmmc.online.stream": (
        "hmmc.online.base",
        {"_with_contexts": "hmmc.online.pickles:with_first_contexts"},
    ),
    "hmmc.variants": ("hmmc.models", {}),
    "hmmc.variants.durations": ("hmmc.transitions.durations", {}),
    "hmmc.variants.higher_order": ("hmmc.models.higher_order", {}),
    "hmmc.variants.hsmm": ("hmmc.models.hsmm", {}),
    "hmmc.variants.mixture": ("hmmc.models.mixture", {}),
    "hmmc.variants.visible": ("hmmc.models.visible", {}),
}


class FirstCounts:
    def __new__(cls, *fields: Any) -> Any:
        return resolve_name("hmmc.inference.chain:Counts")(*fields[:-1])


class MovedModules:
    """A finder and loader for `sys.meta_path`, asked only once every other has failed."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name in MOVED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        home, elsewhere = MOVED[module.__name__]

        def fetch(name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            return resolve_name(elsewhere.get(name, f"{home}:{name}"))

        vars(module)["__getattr__"] = fetch


def install() -> None:
    sys.meta_path.append(MovedModules())
