/* A block: some sequences whose scores fit in the cache together. */
#ifndef HMMC_CRF_BLOCKS_H
#define HMMC_CRF_BLOCKS_H

#include "arena.h"
#include "products.h"

#define DENSE_TILE 64 /* dense tokens that are converted to doubles at a time */

/* Tokens `first` up to `first + count` of one sequence. */
struct span {
    size_t sequence, first, count;
};

struct block {
    size_t n_spans, n_tokens;
    const struct span *spans;
    struct entries entries; /* unless the tokens are dense */
};

/* Sets the entries of a block that has its spans. */
hmmc_status hmmc_crf_look_up(const struct crf_layout *, const struct crf_tokens *, struct block *,
                             struct arena *);

/* For dense tokens, `tile` is room for DENSE_TILE of them. */
void hmmc_crf_score_block(const struct crf_layout *, const struct crf_tokens *,
                          const struct block *, const double *table, double *tile, double *scores);
/* Adds the gradient in the weights to `table`, given that in the scores. */
void hmmc_crf_spread_block(const struct crf_layout *, const struct crf_tokens *,
                           const struct block *, const double *scores, double *tile, double *table);

#endif
