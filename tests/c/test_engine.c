/* Every algorithm, on constant matrices of every structure, against the oracle. */
#include "trial.h"

enum kind { MIXING, TINY, BAND, LEFT_RIGHT, FEW_MOVES, UNNORMALISED, N_KINDS };

static double weight_of(enum kind kind, size_t n, size_t i, size_t j)
{
    double weight = uniform() / (double)n + (i == j);
    switch (kind) {
    case TINY: return i == j || below(2) ? weight : weight * (below(2) ? 1e-200 : 1e-305);
    case BAND: return j + 1 >= i && j <= i + 1 ? weight : 0;
    case LEFT_RIGHT: return j == i || j == i + 1 ? weight : 0;
    case FEW_MOVES: return j == (i * 7 + 3) % n || below(n) == 0 ? weight : 0;
    case UNNORMALISED: return weight * 1e100;
    default: return weight;
    }
}

static bool try_matrix(enum kind kind, size_t n, size_t n_sequences, size_t length, bool hard)
{
    static const char *const names[] = {"mixing",        "tiny",      "band",
                                        "left to right", "few moves", "unnormalised"};
    struct trial *trial = begin_trial(n, n_sequences, length, hard);
    double *moves = doubles(n * n);
    for (size_t k = 0; k < n * n; k++) moves[k] = weight_of(kind, n, k / n, k % n);
    trial->spec.transitions = moves;
    if (below(2)) make_sparse(&trial->spec);
    return run_trial(trial, names[kind], logs_of(moves, n * n));
}

int main(void)
{
    static const size_t sizes[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 17, 35};
    size_t n_trials = 0, n_possible = 0;
    for (enum kind kind = 0; kind < N_KINDS; kind++) {
        for (size_t k = 0; k < sizeof sizes / sizeof *sizes; k++)
            for (int hard = 0; hard < 2; hard++, n_trials += 2) {
                n_possible += try_matrix(kind, sizes[k], 1, 1 + below(150), hard);
                n_possible += try_matrix(kind, sizes[k], 19, 1 + below(30), hard);
            }
        /* Long enough to be cut into pieces. */
        n_possible += try_matrix(kind, 2 + below(3), 2, 20000, kind % 2);
        n_possible += try_matrix(kind, 12, 1, 5000, false);
        n_trials += 2;
    }
    /* Too long for one window, on a chain that never forgets. */
    CHECK(try_matrix(LEFT_RIGHT, 3, 1, 250000, false));
    printf("%zu trials, %zu possible\n", n_trials, n_possible);
    CHECK(n_possible > n_trials / 2 && n_possible < n_trials);
    return 0;
}
