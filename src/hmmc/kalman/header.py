"""A model as a C header of constants, with a function that builds it through hmmc_kalman.h."""

from hmmc.kalman.parts import MATRICES
from hmmc.kalman.system import System
from hmmc.saving.header import c_array, require_identifier


def header_of(system: System, name: str) -> str:
    """Every identifier begins with `name`."""
    require_identifier(name)
    macro, sizes = name.upper(), {"states": system.n, "features": system.d, "inputs": system.p}
    body = [
        "hmmc_kalman_spec spec;",
        "memset(&spec, 0, sizeof spec);",
        *(f"spec.n_{noun} = {size};" for noun, size in sizes.items()),
        *(
            f"spec.{'matrices.' * (part in MATRICES)}{part} = {name}_{part};"
            for part in system.lowered
        ),
        "return hmmc_kalman_new(&spec, model);",
    ]
    blocks = [
        f"/* A model exported by hmmc. Build it with {name}_new. */\n"
        f"#ifndef {macro}_HMMC_H\n#define {macro}_HMMC_H",
        '#include <string.h>\n\n#include "hmmc_kalman.h"',
        "\n".join(f"#define {macro}_N_{noun.upper()} {size}" for noun, size in sizes.items()),
        *(c_array(f"{name}_{part}", array) for part, array in system.lowered.items()),
        "/* Free the result with hmmc_kalman_free. */\n"
        f"static inline hmmc_status {name}_new(hmmc_kalman **model)\n{{\n"
        + "".join(f"    {line}\n" for line in body)
        + "}",
        "#endif\n",
    ]
    return "\n\n".join(blocks)
