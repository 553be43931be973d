/* Scores and accumulates plain rows, one in each lane. See densities.h. */
#include "densities.h"

#include "family.h"

#define TILE 16

/* Item i of row r, among vectors of rows `width` wide. */
INLINE double *item(vec *tile, size_t width, size_t r, size_t i)
{
    return (double *)(tile + r / LANES * width + i) + r % LANES;
}

static void deal(const double *rows, size_t count, size_t width, double padding, vec *tile)
{
    for (size_t r = 0; r < round_up(count, LANES); r++)
        for (size_t i = 0; i < width; i++)
            *item(tile, width, r, i) = r < count ? rows[r * width + i] : padding;
}

static hmmc_status run(const hmmc_model *model, const struct densities *job)
{
    size_t n = model->n_columns, dim = model->n_features, n_scratch = 0;
    size_t steps = smaller(TILE, job->n_rows / LANES + 1);
    for (size_t k = 0; k < model->n_factors; k++)
        n_scratch = larger(n_scratch,
                           model->factors[k].scratch + steps * model->factors[k].scratch_per_step);
    struct arena arena = {0};
    vec *values = arena_take(&arena, steps * (dim + 2 * n) + n_scratch, sizeof(vec));
    if (!values) return HMMC_NO_MEMORY;
    vec *scores = values + steps * dim, *spare = scores + steps * n, *scratch = spare + steps * n;

    unsigned mode = begin_flushing();
    bool good = true;
    for (size_t first = 0; good && first < job->n_rows; first += steps * LANES) {
        size_t count = smaller(steps * LANES, job->n_rows - first);
        struct observed x = {values, round_up(count, LANES) / LANES, dim, scratch, false};
        deal(job->rows + first * dim, count, dim, NAN, values);
        good = KERNEL(score_factors)(model, x, scores, spare);
        for (size_t r = 0; good && job->scores && r < count; r++)
            for (size_t c = 0; c < n; c++)
                job->scores[(first + r) * n + c] = *item(scores, n, r, c);
        if (!good || !job->weights) continue;
        deal(job->weights + first * n, count, n, 0, scores);
        for (const struct factor *factor = model->factors;
             factor < model->factors + model->n_factors; factor++) {
            x.values = values + factor->first_feature;
            if (factor->family->accumulate)
                factor->family->accumulate(factor, x, scores,
                                           job->statistics + factor->first_statistic);
        }
    }
    end_flushing(mode);
    arena_free(&arena);
    return good ? HMMC_OK : HMMC_BAD_OBSERVATION;
}

const struct density_kernels KERNEL(density_kernels) = {run};
