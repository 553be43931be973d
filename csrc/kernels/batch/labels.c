/* Known states, as a mask on the scores: a state that a row's label rules out scores -inf. */
#include "batch.h"

INLINE size_t owner_at(const struct batch *batch, size_t place)
{
    const hmmc_model *model = batch->model;
    return model->owners && !model->emits_by_owner ? (size_t)model->owners[place] : place;
}

static void mask_by_set(const struct batch *batch, size_t set, double *scores)
{
    const hmmc_data *data = batch->request->data;
    if (set >= data->n_label_sets) return;
    const uint8_t *allows = data->label_sets + set * batch->model->n_owners;
    for (size_t place = 0; place < batch->n_places; place++)
        scores[place * LANES] = allows[owner_at(batch, place)] ? scores[place * LANES] : -INFINITY;
}

void KERNEL(mask_scores)(const struct batch *batch, const size_t rows[LANES], size_t last_row,
                 size_t n_steps, const vec *by_column, vec *scores)
{
    const hmmc_model *model = batch->model;
    const int32_t *labels = batch->request->data->labels;
    const int32_t *columns = model->emits_by_owner ? NULL : model->columns;
    const size_t n = batch->n_places;
    for (size_t t = 0; t < n_steps; t++, by_column += model->n_columns, scores += n) {
        double found[LANES];
        UNROLL_FOR (size_t l = 0; l < LANES; l++) found[l] = labels[smaller(rows[l] + t, last_row)];
        vec label = vload(found);
        vmask is_set = vless(vsplat((double)model->n_owners - 1), label);
        vmask is_open = vless(label, vzero()) | is_set;
        for (size_t place = 0; place < n; place++) {
            vec owner = vsplat((double)(int32_t)owner_at(batch, place));
            scores[place] =
                vselect(is_open | vequal(label, owner),
                        by_column[columns ? (size_t)columns[place] : place], vsplat(-INFINITY));
        }
        for (unsigned lanes = vmask_bits(is_set); lanes; lanes &= lanes - 1) {
            size_t l = lowest_bit(lanes);
            mask_by_set(batch, (size_t)found[l] - model->n_owners, (double *)scores + l);
        }
    }
}
