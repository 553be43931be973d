# The instruction set that new models use.

import os

_ISA_CODES = {"baseline": HMMC_ISA_BASELINE, "avx2": HMMC_ISA_AVX2, "avx512": HMMC_ISA_AVX512}
AVAILABLE_ISAS = tuple(name for name, code in _ISA_CODES.items() if code <= hmmc_best_isa())

cdef hmmc_isa isa = HMMC_ISA_BASELINE


def use_isa(name):
    global isa
    if name not in AVAILABLE_ISAS:
        raise ValueError(
            f"HMMC_ISA is {name!r}, but this machine runs only {', '.join(AVAILABLE_ISAS)}"
        )
    isa = _ISA_CODES[name]


def current_isa():
    return AVAILABLE_ISAS[isa - HMMC_ISA_BASELINE]


use_isa(os.environ.get("HMMC_ISA", "").strip().lower() or AVAILABLE_ISAS[len(AVAILABLE_ISAS) - 1])
