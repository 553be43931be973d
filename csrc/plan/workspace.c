/* Working memory that outlives a job. Mapping it afresh can take longer than the job itself. */
#include "plan.h"

hmmc_workspace *hmmc_workspace_new(size_t most_bytes)
{
    hmmc_workspace *workspace = calloc(1, sizeof *workspace);
    if (workspace) workspace->most_bytes = most_bytes;
    return workspace;
}

void hmmc_release_workers(struct worker *workers, size_t count, size_t most_bytes)
{
    for (struct worker *worker = workers; worker < workers + count; worker++) {
        worker->batch = NULL;
        if (worker->bytes <= most_bytes) {
            most_bytes -= worker->bytes;
        } else {
            arena_free(&worker->arena);
            worker->bytes = 0;
        }
    }
}

void hmmc_workspace_free(hmmc_workspace *workspace)
{
    if (workspace) hmmc_release_workers(workspace->workers, workspace->n_used, 0);
    free(workspace);
}
