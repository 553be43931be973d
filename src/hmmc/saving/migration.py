"""Opens the pickles of earlier releases, which name classes by modules that have since moved.

`pickle` imports the module that it names and takes the class from it. For a module in `MOVED`, the
importer below supplies a stand-in that fetches each name from where it now is.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any
lazy from pkgutil import resolve_name

OLD = "hmmc.fitting.released:"
CANDIDATES = {
    f"{kind}Candidate": OLD + "OldCandidate"
    for kind in ("Markov", "Driven", "Mixture", "Visible", "SemiMarkov", "HigherOrder")
}

# For each earlier module: where its names are now, and those that have gone elsewhere.
MOVED: dict[str, tuple[str, dict[str, str]]] = {
    "hmmc.chain": ("hmmc.fitting.released", {"Counts": OLD + "OldCounts"}),
    "hmmc.chains": ("hmmc.inference", {}),
    "hmmc.chains.chain": ("hmmc.fitting.released", {"Counts": OLD + "OldCounts"}),
    "hmmc.chains.logit_sums": ("hmmc.fitting.released", {"Units": OLD + "Fields"}),
    "hmmc.hmm": ("hmmc.models.hmm", {}),
    "hmmc.learning": ("hmmc.fitting", {}),
    "hmmc.learning.batches": ("hmmc.fitting.batches", {}),
    "hmmc.learning.candidate": ("hmmc.fitting.rules", {}),
    "hmmc.learning.driven": ("hmmc.fitting.released", CANDIDATES),
    "hmmc.learning.markov": ("hmmc.fitting.released", CANDIDATES),
    "hmmc.learning.result": ("hmmc.fitting.released", {"FitResult": OLD + "OldFit"}),
    "hmmc.learning.selection": ("hmmc.fitting.selection", {}),
    "hmmc.learning.stepwise": (
        "hmmc.fitting.released",
        {"StepwiseEM": OLD + "OldLearner", "_Learned": OLD + "Fields"},
    ),
    "hmmc.learning.variants": ("hmmc.fitting.released", CANDIDATES),
    "hmmc.logit": ("hmmc.transitions.logit", {}),
    "hmmc.observations": ("hmmc.data", {}),
    "hmmc.observations.columns": ("hmmc.data.columns", {}),
    "hmmc.observations.inputs": ("hmmc.data.inputs", {}),
    "hmmc.observations.sequences": ("hmmc.data.sequences", {}),
    "hmmc.observations.table": ("hmmc.data.table", {}),
    "hmmc.online.contexts": ("hmmc.online.recent", {"Contexts": "types:SimpleNamespace"}),
    "hmmc.online.stream": (
        "hmmc.online.base",
        {"_with_contexts": "hmmc.online.pickles:with_first_contexts"},
    ),
    "hmmc.prediction": ("hmmc.inference.forecasts", {}),
    "hmmc.prediction.forecasts": ("hmmc.inference.forecasts", {}),
    "hmmc.prediction.outlook": ("hmmc.inference.forecasts", {}),
    "hmmc.variants": ("hmmc.models", {}),
    "hmmc.variants.durations": ("hmmc.transitions.durations", {}),
    "hmmc.variants.higher_order": ("hmmc.models.higher_order", {}),
    "hmmc.variants.hsmm": ("hmmc.models.hsmm", {}),
    "hmmc.variants.mixture": ("hmmc.models.mixture", {}),
    "hmmc.variants.visible": ("hmmc.models.visible", {}),
}


class MovedModules:
    """A finder and loader for `sys.meta_path`."""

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
    sys.meta_path.insert(0, MovedModules())
