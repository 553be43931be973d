/* A table for each step, given in the inputs as weights ("steps") or as logs ("log_steps"). */
#include "source.h"

/* Up to here, taking a level from a log weight loses nothing. */
#define MOST_LEVEL 0x1p20

static hmmc_status prepare(struct source *source, const double *parameters, size_t n_parameters,
                           struct arena *arena)
{
    if (n_parameters != 1 || source->n_inputs != source->n_weights) return HMMC_BAD_ARGUMENT;
    if (!(parameters[0] >= 0)) return HMMC_BAD_PARAMETER;
    double *tolerance = source->prepared = arena_take(arena, 1, sizeof *tolerance);
    if (!tolerance) return HMMC_NO_MEMORY;
    *tolerance = parameters[0];
    source->is_given = true;
    source->cost = 4 * (double)source->n_weights;
    return HMMC_OK;
}

/* What the weights and the sums of their rows have shown so far. */
struct extremes {
    vec least, lowest_sum, highest_sum;
    vmask are_numbers;
};

INLINE struct extremes no_extremes(void)
{
    return (struct extremes){vsplat(1), vsplat(1), vsplat(1), vmask_of(ALL_LANES)};
}

INLINE void note_sum(struct extremes *seen, vec sum)
{
    seen->lowest_sum = vmin(sum, seen->lowest_sum);
    seen->highest_sum = vmax(sum, seen->highest_sum);
    seen->are_numbers &= vless(sum, vsplat(HMMC_MAX_WEIGHT));
}

INLINE vmask judge(const struct source *source, struct extremes seen, struct bounds *bounds)
{
    vec tolerance = vsplat(*(const double *)source->prepared);
    vmask bad = vless(seen.least, vzero()) |
                vless(tolerance, vmax(1 - seen.lowest_sum, seen.highest_sum - 1));
    bounds->least_log = vmin(log_below(seen.least), bounds->least_log);
    bounds->growth = vmax(seen.highest_sum, bounds->growth);
    return vmask_of(vmask_bits(seen.are_numbers) & ~vmask_bits(bad));
}

INLINE struct extremes survey_rows(const vec *rows, size_t size, size_t n)
{
    struct extremes seen = no_extremes();
    for (const vec *row = rows; row < rows + size; row += n) {
        vec sum = row[0], least = least_nonzero(sum, vsplat(1));
        for (size_t j = 1; j < n; j++) sum += row[j], least = least_nonzero(row[j], least);
        seen.least = vmin(least, seen.least);
        note_sum(&seen, sum);
    }
    return seen;
}

static vmask fill(const struct source *source, struct steps steps, struct bounds *bounds)
{
    const size_t n = source->n_columns, size = steps.count * source->n_weights;
    struct extremes seen = steps.were_checked ? no_extremes()
                           : n == 4           ? survey_rows(steps.inputs, size, 4)
                                              : survey_rows(steps.inputs, size, n);
    if (steps.are_logs)
        for (size_t m = 0; m < size; m++) steps.tables[m] = vlog(vabs(steps.inputs[m]));
    else if (steps.tables != steps.inputs)
        memcpy(steps.tables, steps.inputs, size * sizeof(vec));
    return judge(source, seen, bounds);
}

static bool check_rows(const struct source *source, const double *tables, size_t count,
                       struct bounds *bounds)
{
    const size_t n = source->n_columns, n_rows = count * source->n_rows;
    const size_t last = (n - 1) / LANES * LANES;
    const vmask in_row = vless(lane_numbers(), vsplat((double)(n - last)));
    struct extremes seen = no_extremes();
    for (size_t first = 0; first < n_rows; first += LANES) {
        vec sums[LANES], least[LANES];
        const double *rows[LANES];
        UNROLL_FOR (size_t l = 0; l < LANES; l++) {
            rows[l] = tables + smaller(first + l, n_rows - 1) * n;
            sums[l] = vselect(in_row, vload(rows[l] + last), vzero());
            least[l] = least_nonzero(sums[l], vsplat(1));
        }
        for (size_t j = 0; j < last; j += LANES)
            UNROLL_FOR (size_t l = 0; l < LANES; l++) {
                vec weights = vload(rows[l] + j);
                sums[l] += weights, least[l] = least_nonzero(weights, least[l]);
            }
        UNROLL_FOR (size_t l = 0; l < LANES; l++) seen.least = vmin(least[l], seen.least);
        note_sum(&seen, vsum_each(sums));
    }
    return vall(judge(source, seen, bounds));
}

const struct kind KERNEL(steps) = {
    .name = "steps",
    .prepare = prepare,
    .fill = fill,
    .is_in_place = true,
    .check_rows = check_rows,
};

/* A level would not apply to the moves that have no driver. */
static hmmc_status prepare_logs(struct source *source, const double *parameters,
                                size_t n_parameters, struct arena *arena)
{
    (void)parameters, (void)arena;
    source->cost = 12 * (double)source->n_weights;
    bool fits = !n_parameters && !source->drivers && source->n_inputs == source->n_weights;
    return fits ? HMMC_OK : HMMC_BAD_ARGUMENT;
}

/* Each step's level is a power of two above any of its row sums. */
static vmask fill_from_logs(const struct source *source, struct steps steps, struct bounds *bounds)
{
    const size_t size = source->n_weights;
    const vec headroom = vexponent(vsplat((double)source->n_columns)) + 2;
    vmask good = vmask_of(ALL_LANES);
    for (size_t t = 0; t < steps.count; t++) {
        const vec *logs = steps.inputs + t * size;
        vec *table = steps.tables + t * size, peak = vsplat(-INFINITY), least = vsplat(INFINITY);
        for (size_t m = 0; m < size; m++) {
            good &= vless(logs[m], vsplat(HMMC_MAX_WEIGHT));
            peak = vmax(logs[m], peak), least = least_finite(logs[m], least);
        }
        vec level = vzero();
        if (!steps.are_logs) {
            vmask is_near = vless(vabs(peak), vsplat(MOST_LEVEL * LN_2));
            level = vselect(is_near, vround(peak * LOG2_E) + headroom, level);
            bounds->growth = vselect(is_near, bounds->growth, vsplat(INFINITY));
            bounds->least_log = vmin(least - level * LN_2, bounds->least_log);
        }
        steps.levels[t] = level;
        for (size_t m = 0; m < size; m++) table[m] = vminus_logs_of_two(logs[m], level);
        if (!steps.are_logs) KERNEL(exp_all)(table, size, table);
    }
    return good;
}

const struct kind KERNEL(log_steps) = {
    .name = "log_steps",
    .prepare = prepare_logs,
    .fill = fill_from_logs,
    .has_levels = true,
    .is_in_place = true,
};
