# cython: language_level=3, boundscheck=False, wraparound=False, freethreading_compatible=True
"""Thin bindings to the C library: check, release the GIL, call, map the status."""

from hmmc._native.library cimport *

include "isa.pxi"
include "heap.pxi"
include "host.pxi"
include "chain.pxi"
include "densities.pxi"
include "draws.pxi"
include "balance.pxi"
include "alignment.pxi"
include "online.pxi"
include "containers.pxi"
include "numbering.pxi"
include "arrow.pxi"
include "rows.pxi"
include "known.pxi"
include "profile.pxi"
include "regression.pxi"
include "updates.pxi"
include "equilibrium.pxi"
