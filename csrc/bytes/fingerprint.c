/* What a snapshot knows its model by. Snapshots are stored, so this must never change. */
#include "bytes.h"

/* Each word is mixed with its place, and the results are added, so no word waits for another. */
struct hash {
    uint64_t sum, place;
};

static inline void add(struct hash *hash, uint64_t word)
{
    word += hash->place += 0x9e3779b97f4a7c15u;
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9u;
    word = (word ^ word >> 27) * 0x94d049bb133111ebu;
    hash->sum += word ^ word >> 31;
}

static void add_doubles(struct hash *hash, const double *values, size_t count)
{
    add(hash, values ? count : 0);
    for (size_t k = 0; values && k < count; k++) add(hash, bits_of(values[k]));
}

static void add_indices(struct hash *hash, const int32_t *values, size_t count)
{
    add(hash, values ? count : 0);
    for (size_t k = 0; values && k < count; k++) add(hash, (uint32_t)values[k]);
}

static void add_name(struct hash *hash, const char *name)
{
    do add(hash, (unsigned char)*name);
    while (*name++);
}

uint64_t hmmc_fingerprint_of(const hmmc_spec *spec)
{
    struct hash hash = {0, 0};
    size_t n = spec->n_states, n_columns = spec->columns ? spec->n_columns : n;
    size_t n_moves = spec->row_starts ? (size_t)spec->row_starts[n] : n * n;
    add_doubles(&hash, spec->start, n);
    add_doubles(&hash, spec->end, n);
    add_doubles(&hash, spec->transitions, n_moves);
    for (size_t i = 0; spec->row_starts && i <= n; i++) add(&hash, (uint64_t)spec->row_starts[i]);
    add_indices(&hash, spec->row_starts ? spec->targets : NULL, n_moves);
    add_indices(&hash, spec->drivers, n_moves);
    add_indices(&hash, spec->columns, n);
    add_indices(&hash, spec->owners, n);
    if (spec->source) {
        add_name(&hash, spec->source->kind);
        add(&hash, spec->source->n_inputs);
        add(&hash, spec->source->n_columns);
        add_doubles(&hash, spec->source->parameters, spec->source->n_parameters);
    }
    for (size_t k = 0; k < spec->n_factors; k++) {
        const hmmc_factor *factor = &spec->factors[k];
        add_name(&hash, factor->family);
        add(&hash, factor->n_features);
        add_doubles(&hash, factor->parameters, n_columns * factor->n_parameters);
    }
    return hash.sum;
}
