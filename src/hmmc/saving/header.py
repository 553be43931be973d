"""A chain as a C header of constants, with a function that builds it through hmmc.h."""

import re
import textwrap
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from hmmc.arrays import Array
from hmmc.emissions import Categorical
from hmmc.emissions.base import Factor
from hmmc.inference.chain import Chain
from hmmc.saving.spec import spec_of

C_TYPES = {"float64": "double", "int64": "int64_t", "int32": "int32_t"}


def require_identifier(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"(?!(?i:hmmc))[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"name must be a C identifier that does not begin with hmmc, not {name!r}")


def header_of(chain: Chain, n_states: int, states: Sequence[Hashable] | None, name: str) -> str:
    """Every identifier begins with `name`. `n_states` and `states` are the model's own."""
    require_identifier(name)
    arrays, factors = spec_of(chain)
    macro = name.upper()
    sizes = f"#define {macro}_N_STATES {chain.n_states}\n"
    sizes += f"#define {macro}_N_FEATURES {chain.native.n_inputs + chain.n_features}"
    blocks = [
        f"/* A model exported by hmmc. Build it with {name}_new. */\n"
        f"#ifndef {macro}_HMMC_H\n#define {macro}_HMMC_H",
        '#include <math.h>\n#include <string.h>\n\n#include "hmmc.h"',
        sizes,
        *_labels(chain, states or range(n_states), name),
        *(c_array(f"{name}_{field}", array) for field, array in arrays.items()),
        *(c_array(f"{name}_factor_{k}", part.parameters) for k, part in enumerate(factors)),
        *([c_array(f"{name}_source", chain.source[3])] if chain.source else []),
        _constructor(name, chain, arrays, factors),
        "#endif\n",
    ]
    return "\n\n".join(blocks)


def _labels(chain: Chain, states: Sequence[Hashable], name: str) -> Iterator[str]:
    """Functions rather than arrays, which compilers report if they go unused."""
    owners = range(chain.n_states) if chain.owners is None else chain.owners.tolist()
    yield _texts(f"{name}_state_name", [states[owner] for owner in owners])
    family, names = chain.emissions, _names_of_move_inputs(chain)
    for part, span in family._parts(1 if family.is_conditional else chain.n_features):
        if isinstance(part, Categorical) and part.symbols is not None:
            suffix = "" if part is family and not names else f"_of_feature_{len(names)}"
            yield _texts(f"{name}_symbol{suffix}", part.symbols)
        own = (family.column_names or [f"x[{k}]" for k in range(span.stop)])[span]
        names += part._encoded_names(list(own))
    if family.column_names is not None or family.is_conditional or chain.native.n_inputs:
        yield _texts(f"{name}_feature_name", names)


def _names_of_move_inputs(chain: Chain) -> list[Any]:
    kind, count = chain.table, chain.native.n_inputs
    if kind is not None and kind._reads_earlier:
        return ["time since the last row"]
    return [f"transitions' input {own}" for own in (kind and kind.columns) or range(count)]


def _texts(function: str, items: Iterable[Any]) -> str:
    lines = "".join(f"        {_literal(item)},\n" for item in items)
    return (
        "/* UTF-8, or NULL beyond the last. */\n"
        f"static inline const char *{function}(size_t index)\n{{\n"
        f"    static const char *const texts[] = {{\n{lines}    }};\n"
        "    return index < sizeof texts / sizeof *texts ? texts[index] : NULL;\n}"
    )


def _literal(item: Any) -> str:
    """Octal escapes end after three digits. A question mark could begin a trigraph."""
    data = item if isinstance(item, bytes) else str(item).encode("utf-8", "surrogatepass")
    letters = (chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in data)
    return f'"{"".join(letters)}"'


def c_array(identifier: str, array: Array) -> str:
    """Python's shortest decimals read back as the same doubles. C has no empty array."""
    items = np.ravel(array).tolist() or [0]
    text = ", ".join(map(repr, items)).replace("inf", "INFINITY").replace("nan", "NAN")
    lines = textwrap.indent("\n".join(re.findall(r"\S.{0,94}(?= |$)", text)), "    ")
    return f"static const {C_TYPES[array.dtype.name]} {identifier}[] = {{\n{lines}\n}};"


def _source(name: str, chain: Chain) -> Iterator[str]:
    if chain.source:
        kind, n_inputs, (height, width), parameters = chain.source
        yield "static const hmmc_transition_source source = {"
        yield f'    "{kind}", {n_inputs}, {height}, {width}, {len(parameters)}, {name}_source}};'
        yield "spec.source = &source;"


def _constructor(name: str, chain: Chain, fields: Iterable[str], factors: list[Factor]) -> str:
    listed = [
        f'    {{"{family}", {n_features}, {parameters.shape[1]}, {name}_factor_{k}}},'
        for k, (family, n_features, parameters) in enumerate(factors)
    ]
    body = [
        "static const hmmc_factor factors[] = {",
        *listed,
        "};",
        "hmmc_spec spec;",
        "memset(&spec, 0, sizeof spec);",
        f"spec.n_states = {chain.n_states};",
        f"spec.n_columns = {chain.n_columns};",
        *(f"spec.{field} = {name}_{field};" for field in fields),
        f"spec.n_factors = {len(factors)};",
        "spec.factors = factors;",
        *([f"spec.n_owners = {chain.n_own};"] if chain.owners is not None else []),
        *_source(name, chain),
        "return hmmc_model_new(&spec, model);",
    ]
    return (
        "/* Free the result with hmmc_model_free. */\n"
        f"static inline hmmc_status {name}_new(hmmc_model **model)\n{{\n"
        + "".join(f"    {line}\n" for line in body)
        + "}"
    )
