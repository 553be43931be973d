/* Poisson and binomial log probabilities whose means may differ from lane to lane. */
#ifndef HMMC_KERNELS_COUNTS_H
#define HMMC_KERNELS_COUNTS_H

#include "stirling.h"

/* `rest` is log(x!), or for a large count its factorial_rest. Only a large count has `log_x`. */
struct count {
    vec x, log_x, rest;
};

INLINE vmask is_large_count(vec x) { return vless(vsplat(N_FACTORIALS - 1), x); }

INLINE struct count count_of(vec x, const double *log_factorials)
{
    struct count count = {x, vzero(), look_up(log_factorials, x, N_FACTORIALS)};
    if (RARELY(vany(is_large_count(x)))) {
        count.log_x = vlog(x);
        count.rest = vselect(is_large_count(x), factorial_rest(x, count.log_x), count.rest);
    }
    return count;
}

INLINE vec log_poisson(const struct count *count, vec mean, vec log_mean)
{
    vec x = count->x, term = vselect(vequal(x, vzero()), vzero(), x * log_mean) - mean;
    if (RARELY(vany(is_large_count(x))))
        term =
            vselect(is_large_count(x), minus_deviance(x, mean - x, log_mean - count->log_x), term);
    return term - count->rest;
}

/* A binomial is two Poisson counts, given their sum. `log_sum` is the log probability of that. */
struct trials {
    vec n, log_n, log_sum;
};

INLINE struct trials trials_of(vec n, const double *log_factorials)
{
    struct count count = count_of(n, log_factorials);
    vec log_n = vlog(vmax(n, vsplat(1)));
    return (struct trials){n, log_n, log_poisson(&count, n, log_n)};
}

/* The log probability of one side's count, if each trial falls on that side with chance `prob`. */
INLINE vec log_side(const struct count *count, const struct trials *trials, vec prob, vec log_prob)
{
    return log_poisson(count, trials->n * prob, trials->log_n + log_prob);
}

#endif
