/* Runs a model's transition source for one step of a stream. */
#include "stream.h"

bool KERNEL(fill_table)(struct stream *stream, enum number number)
{
    const struct source *source = stream->head.model->source;
    struct table *table = &stream->table;
    table->are_logs = takes_logs(source, number);
    table->bounds = no_bounds();
    struct steps step = {table->inputs,   table->by_lane, &table->level, 1,
                         table->are_logs, false,          table->scratch};
    bool good = KERNEL(fill_step)(source, table->inputs, step, table->ignored, &table->bounds);
    for (size_t m = 0; stream->mode.layout == STATES && m < source->n_weights; m++)
        table->weights[m] = vlane(table->by_lane[m], 0);
    return good;
}

bool KERNEL(fill_table_from)(struct stream *stream, const double *inputs, enum number number)
{
    for (size_t d = 0; d < stream->head.model->n_inputs; d++)
        stream->table.inputs[d] = vsplat(inputs[d]);
    return KERNEL(fill_table)(stream, number);
}

hmmc_status KERNEL(drive)(hmmc_filter *filter, const double *inputs)
{
    struct stream *stream = stream_of(filter);
    if (!filter->model->source) return HMMC_OK;
    for (size_t d = 0; d < filter->model->n_inputs; d++) filter->inputs[d] = inputs[d];
    if (filter->is_prediction) return HMMC_OK;
    bool good = KERNEL(fill_table_from)(stream, inputs, stream->finds_paths ? MAX_PLUS : SCALED);
    return good ? HMMC_OK : HMMC_BAD_INPUT;
}

/* Fills the table again if it is not for this kind of number. */
struct move KERNEL(next_move)(struct stream *stream, enum number number)
{
    const hmmc_model *model = stream->head.model;
    if (stream->table.are_logs != takes_logs(model->source, number))
        KERNEL(fill_table)(stream, number);
    return (struct move){
        model, {number, stream->mode.layout, 0}, stream->shape, stream->table.weights};
}
