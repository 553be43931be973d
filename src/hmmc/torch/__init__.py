"""The functions of `hmmc.lattice` for PyTorch, and a CRF layer. Needs the `torch` extra.

The kernels run on the CPU, in double precision. Tensors on another device are copied from it, and
the results back to it.
"""

from hmmc.torch.functions import log_partition, viterbi
from hmmc.torch.layer import CRF, span_rules

__all__ = ["CRF", "log_partition", "span_rules", "viterbi"]
