"""The private methods that subclasses of hmmlearn's models override. None is silently ignored."""

from typing import Any

SCORER = "_compute_log_likelihood"

# hmmlearn calls these. Nothing here does, so only a subclass or its user can have defined one.
UNUSED = frozenset(
    {
        "_accumulate_sufficient_statistics",
        "_accumulate_sufficient_statistics_log",
        "_accumulate_sufficient_statistics_scaling",
        "_check",
        "_check_and_set_n_features",
        "_check_sum_1",
        "_compute_likelihood",
        "_compute_log_weighted_gaussian_densities",
        "_compute_lower_bound",
        "_compute_posteriors_log",
        "_compute_posteriors_scaling",
        "_decode_map",
        "_decode_viterbi",
        "_do_backward_pass",
        "_do_estep",
        "_do_forward_pass",
        "_do_mstep",
        "_do_viterbi_pass",
        "_estep_begin",
        "_fit_log",
        "_fit_scaling",
        "_fix_priors_shape",
        "_generate_sample_from_state",
        "_get_n_fit_scalars_per_param",
        "_init",
        "_init_covar_priors",
        "_initialize_sufficient_statistics",
        "_needs_init",
        "_needs_sufficient_statistics_for_covars",
        "_needs_sufficient_statistics_for_mean",
        "_score",
        "_score_log",
        "_score_scaling",
    }
)


def refuse_hooks(estimator: Any) -> None:
    for owner in (estimator, *type(estimator).__mro__):
        if found := UNUSED.intersection(vars(owner)):
            raise refusal(estimator, min(found), "hmmc never calls")


def refusal(estimator: Any, hook: str, reason: str) -> TypeError:
    return TypeError(
        f"{type(estimator).__name__} overrides hmmlearn's {hook}, which {reason}. For a "
        "distribution of your own, subclass hmmc.Emissions; to hold parameters, use params="
    )
