"""Fitting, scoring and decoding where a Dask collection lives. Needs the `dask` extra.

A collection is a bag with one sequence in each item, or a DataFrame with `groups=`, the name of the
column that says which sequence each row is in. The work runs on Dask's current scheduler.
"""

from hmmc.dask.calls import fit, log_likelihood, posterior, viterbi

__all__ = ["fit", "log_likelihood", "posterior", "viterbi"]
