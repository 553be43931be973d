#include "oracle.h"

char current_case[200];

void fail(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: %s failed (%s)\n", file, line, what, current_case);
    exit(1);
}

bool is_close(double found, double expected, double tolerance)
{
    if (found == expected ||
        (isfinite(expected) && fabs(found - expected) <= tolerance * (1 + fabs(expected))))
        return true;
    fprintf(stderr, "found %.17g, expected %.17g\n", found, expected);
    return false;
}

bool all_close(const double *found, const double *expected, size_t count, double tolerance)
{
    for (size_t i = 0; i < count; i++)
        if (!is_close(found[i], expected[i], tolerance))
            return fprintf(stderr, "at %zu\n", i), false;
    return true;
}

static void *blocks[8192];
static size_t n_blocks;

void *allocate(size_t count, size_t size)
{
    CHECK(n_blocks < sizeof blocks / sizeof *blocks);
    CHECK((blocks[n_blocks] = calloc(count ? count : 1, size)));
    return blocks[n_blocks++];
}

double *doubles(size_t count) { return allocate(count, sizeof(double)); }

void free_all(void)
{
    while (n_blocks) free(blocks[--n_blocks]);
}

/* In (0, 1), and the same on every platform. */
double uniform(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return ((double)(state >> 12) + 0.5) / 0x1p52;
}

size_t below(size_t limit) { return (size_t)(uniform() * (double)limit); }

double log_add(double a, double b)
{
    double high = a > b ? a : b, low = a > b ? b : a;
    return low - high > -50 ? high + log1p(exp(low - high)) : high;
}

/* Subtracts the log of the total from some logs, and returns it. */
static double normalise(double *logs, size_t n, double *probs)
{
    double total = -INFINITY;
    for (size_t i = 0; i < n; i++) total = log_add(total, logs[i]);
    for (size_t i = 0; i < n; i++) probs[i] = exp(logs[i] -= total);
    return total;
}

static const double *moves_into(struct problem p, size_t t)
{
    return p.log_moves + (p.varies ? t * p.n * p.n : 0);
}

static double best_log_prob(struct problem p)
{
    size_t n = p.n;
    double *best = doubles(n), *next = doubles(n), top = -INFINITY;
    for (size_t t = 0; t < p.n_steps; t++) {
        for (size_t j = 0; j < n; j++) {
            double score = t ? -INFINITY : p.log_start[j];
            for (size_t i = 0; t && i < n; i++)
                if (best[i] + moves_into(p, t)[i * n + j] > score)
                    score = best[i] + moves_into(p, t)[i * n + j];
            next[j] = score + p.scores[t * n + j];
        }
        memcpy(best, next, n * sizeof(double));
    }
    for (size_t i = 0; i < n; i++) top = fmax(top, best[i] + p.log_end[i]);
    return top;
}

struct answer solve(struct problem p)
{
    size_t n = p.n, size = p.n_steps * n;
    struct answer a = {0,
                       0,
                       0,
                       doubles(p.n_steps),
                       doubles(size),
                       doubles(size),
                       doubles(size),
                       doubles(n * n),
                       p.varies ? doubles(size * n) : NULL};
    double *alpha = doubles(size), *prior = doubles(size), *gamma = doubles(n),
           *earlier = doubles(n);
    for (size_t t = 0; t < p.n_steps; a.failed_step = ++t) {
        for (size_t j = 0; j < n; j++) {
            double sum = t ? -INFINITY : p.log_start[j];
            for (size_t i = 0; t && i < n; i++)
                if (moves_into(p, t)[i * n + j] > -INFINITY)
                    sum = log_add(sum, alpha[(t - 1) * n + i] + moves_into(p, t)[i * n + j]);
            gamma[j] = prior[t * n + j] = sum;
            alpha[t * n + j] = sum + p.scores[t * n + j];
        }
        normalise(gamma, n, a.predicted + t * n);
        a.log_likelihood += a.gains[t] = normalise(alpha + t * n, n, a.filtered + t * n);
        if (a.gains[t] == -INFINITY) return a;
    }
    for (size_t i = 0; i < n; i++) gamma[i] = alpha[size - n + i] + p.log_end[i];
    a.log_likelihood += normalise(gamma, n, a.posterior + size - n);
    if (a.log_likelihood == -INFINITY) return a.failed_step--, a;

    for (size_t t = p.n_steps - 1; t-- > 0;) {
        for (size_t i = 0; i < n; i++) {
            earlier[i] = -INFINITY;
            for (size_t j = 0; j < n; j++) {
                if (gamma[j] == -INFINITY || moves_into(p, t + 1)[i * n + j] == -INFINITY) continue;
                double both = alpha[t * n + i] + moves_into(p, t + 1)[i * n + j] -
                              prior[(t + 1) * n + j] + gamma[j];
                if (both > -50) a.move_counts[i * n + j] += exp(both);
                if (p.varies) a.pairs[((t + 1) * n + i) * n + j] = exp(both);
                earlier[i] = log_add(earlier[i], both);
            }
        }
        memcpy(gamma, earlier, n * sizeof(double));
        normalise(gamma, n, a.posterior + t * n);
    }
    a.best_log_prob = best_log_prob(p);
    return a;
}

double log_prob_of_path(struct problem p, const int32_t *path)
{
    double sum = 0;
    for (size_t t = 0; t < p.n_steps; t++) {
        size_t state = (size_t)path[t];
        CHECK(state < p.n);
        sum += t ? moves_into(p, t)[(size_t)path[t - 1] * p.n + state] : p.log_start[state];
        sum += p.scores[t * p.n + state];
    }
    return sum + p.log_end[path[p.n_steps - 1]];
}
