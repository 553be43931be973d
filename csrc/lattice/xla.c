/* Lets JAX's compiled programs call the lattice directly, without Python or its lock.
 *
 * XLA's foreign function interface is a stable C ABI. The structs below describe the leading
 * members that we read, so that hmmc needs neither its headers nor its library. Every handler
 * takes the four log weights and the lengths, and returns NULL or an error. */
#include "lattice.h"

#define N_INPUTS (N_LOG_WEIGHTS + 1)

enum { XLA_INT32 = 4, XLA_INT64 = 5, XLA_FLOAT32 = 11, XLA_FLOAT64 = 12 };
enum { XLA_INVALID_ARGUMENT = 3, XLA_RESOURCE_EXHAUSTED = 8 };
enum { XLA_ASKS_FOR_METADATA = 1 };

/* Each struct begins with its size and a list of extensions. */
struct xla_head {
    size_t size;
    struct xla_extension *extensions;
};

struct xla_version {
    struct xla_head head;
    int major, minor;
};

struct xla_metadata {
    size_t size;
    struct xla_version version;
    uint32_t traits;
};

struct xla_extension {
    size_t size;
    int kind;
    struct xla_extension *next;
    struct xla_metadata *metadata;
};

struct xla_error {
    struct xla_head head;
    const char *message;
    int code;
};

struct xla_api {
    struct xla_head head;
    struct xla_version version;
    const void *internal;
    void *(*create_error)(struct xla_error *);
};

struct xla_buffer {
    struct xla_head head;
    int type;
    void *data;
    int64_t n_axes, *shape;
};

struct xla_buffers {
    struct xla_head head;
    int64_t count;
    int *kinds;
    struct xla_buffer **buffers;
};

struct xla_call {
    struct xla_head head;
    const struct xla_api *api;
    void *context;
    int stage;
    struct xla_buffers inputs, outputs;
};

/* XLA first calls a handler to ask for its version. The layouts above are the same throughout
 * major version 0, so we claim the caller's minor one. A new major version will refuse us. */
static bool answer_query(const struct xla_call *call)
{
    const struct xla_extension *query = call->head.extensions;
    if (!query || query->kind != XLA_ASKS_FOR_METADATA) return false;
    int minor = call->api ? call->api->version.minor : 6;
    query->metadata->version = (struct xla_version){{sizeof(struct xla_version), NULL}, 0, minor};
    query->metadata->traits = 0;
    return true;
}

static bool bind(const struct xla_buffer *buffer, struct tensor *tensor)
{
    switch (buffer->type) {
    case XLA_INT32: tensor->type = HMMC_INT32; break;
    case XLA_INT64: tensor->type = HMMC_INT64; break;
    case XLA_FLOAT32: tensor->type = HMMC_FLOAT32; break;
    case XLA_FLOAT64: tensor->type = HMMC_FLOAT64; break;
    default: return false;
    }
    if (buffer->n_axes > MAX_AXES) return false;
    tensor->is_given = true, tensor->data = buffer->data, tensor->n_axes = (size_t)buffer->n_axes;
    for (ptrdiff_t axis = buffer->n_axes, stride = 1; axis-- > 0; stride *= buffer->shape[axis])
        tensor->shape[axis] = (size_t)buffer->shape[axis], tensor->strides[axis] = stride;
    return true;
}

static bool bind_all(const struct xla_buffers *given, size_t first, size_t count,
                     struct tensor *tensors)
{
    bool fits = first + count <= (size_t)given->count;
    for (size_t k = 0; fits && k < count; k++) fits = bind(given->buffers[first + k], &tensors[k]);
    return fits;
}

/* The outputs are the values, and then the gradients or the states. */
static bool bind_job(const struct xla_call *call, enum xla_task task, struct lattice_job *job)
{
    const struct xla_buffers *in = &call->inputs, *out = &call->outputs;
    if (!bind_all(in, 0, N_LOG_WEIGHTS, job->log_weights) ||
        !bind_all(in, N_LOG_WEIGHTS, 1, &job->lengths) || !bind_all(out, 0, 1, &job->values))
        return false;
    if (task == XLA_VITERBI) return bind_all(out, 1, 1, &job->states);
    if (task == XLA_WEIGHTED_GRADIENTS &&
        (!bind_all(in, N_INPUTS, 1, &job->weights) ||
         !bind_all(in, N_INPUTS + 1, N_LOG_WEIGHTS, job->unit_gradients)))
        return false;
    return task == XLA_VALUES || bind_all(out, 1, N_LOG_WEIGHTS, job->gradients);
}

void *hmmc_answer_xla(struct xla_call *call, enum xla_task task, hmmc_isa isa,
                      struct lattice_room *room)
{
    if (answer_query(call)) return NULL;
    struct lattice_job job = {.isa = isa, .room = room};
    hmmc_status status = bind_job(call, task, &job) ? hmmc_run_lattice(&job) : HMMC_BAD_ARGUMENT;
    if (!status) return NULL;
    struct xla_error error = {{sizeof error, NULL},
                              job.message[0] ? job.message : hmmc_status_message(status),
                              status == HMMC_NO_MEMORY ? XLA_RESOURCE_EXHAUSTED
                                                       : XLA_INVALID_ARGUMENT};
    return call->api->create_error(&error);
}
