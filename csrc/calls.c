/* The short forms of hmmc_run, and words for its statuses. */
#include "model.h"

const char *hmmc_status_message(hmmc_status status)
{
    switch (status) {
    case HMMC_OK: return "no error";
    case HMMC_BAD_ARGUMENT:
        return "a null pointer, an unknown family, or sizes that do not fit together";
    case HMMC_BAD_PARAMETER: return "a weight or an emission parameter is outside its range";
    case HMMC_BAD_OBSERVATION: return "an observation is infinite, or outside the family's support";
    case HMMC_IMPOSSIBLE: return "the model cannot produce the sequence";
    case HMMC_TOO_LARGE: return "the model is beyond hmmc's limits of size";
    case HMMC_NO_MEMORY: return "there is not enough memory";
    case HMMC_STOPPED: return "the host stopped the job";
    case HMMC_IMPRECISE:
        return "the scores are too far apart for a double to tell the states apart";
    case HMMC_BAD_INPUT: return "a row of inputs gives no transitions";
    case HMMC_BAD_BYTES: return "the bytes are cut short, altered, or not what was asked for";
    case HMMC_NEWER_FORMAT: return "the bytes are from a newer version of hmmc";
    case HMMC_OTHER_MODEL: return "the stream belongs to a different model";
    }
    return "unknown status";
}

static hmmc_status run_on_rows(const hmmc_model *model, const double *rows, size_t n_rows,
                               hmmc_job job)
{
    if (!model || !rows || !(job.log_probs || job.probs || job.states)) return HMMC_BAD_ARGUMENT;
    hmmc_data inputs = {.values = rows,
                        .type = HMMC_FLOAT64,
                        .n_rows = n_rows,
                        .n_features = model->n_inputs,
                        .row_stride = (ptrdiff_t)(model->n_inputs + model->n_features),
                        .feature_stride = 1,
                        .n_sequences = 1};
    hmmc_data data = inputs;
    data.values = rows + model->n_inputs;
    data.n_features = model->n_features;
    data.inputs = model->n_inputs ? &inputs : NULL;
    return hmmc_run(model, &data, &job);
}

hmmc_status hmmc_score(const hmmc_model *model, const double *rows, size_t n_rows,
                       double *log_likelihood)
{
    return run_on_rows(model, rows, n_rows,
                       (hmmc_job){.algorithm = HMMC_SCORE, .log_probs = log_likelihood});
}

hmmc_status hmmc_smooth(const hmmc_model *model, const double *rows, size_t n_rows, double *probs,
                        double *log_likelihood)
{
    hmmc_job job = {.algorithm = HMMC_SMOOTH, .log_probs = log_likelihood, .probs = probs};
    return probs ? run_on_rows(model, rows, n_rows, job) : HMMC_BAD_ARGUMENT;
}

hmmc_status hmmc_decode(const hmmc_model *model, const double *rows, size_t n_rows, int32_t *states,
                        double *log_prob)
{
    hmmc_job job = {.algorithm = HMMC_VITERBI,
                    .log_probs = log_prob,
                    .states = states,
                    .state_size = sizeof *states};
    return states ? run_on_rows(model, rows, n_rows, job) : HMMC_BAD_ARGUMENT;
}
