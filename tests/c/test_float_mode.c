/* A host may run in any floating-point mode, as after loading a library built with -ffast-math.
 * Its answers are the same, and it gets its mode back. */
#include <float.h>

#include "oracle.h"

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
enum { FLUSH_TO_ZERO = 0x8040, ROUND_TO_ZERO = 0x6000, STATUS_FLAGS = 0x3f };
static uint64_t get_mode(void) { return _mm_getcsr() & ~(unsigned)STATUS_FLAGS; }
static void set_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__)
enum { FLUSH_TO_ZERO = 1 << 24, ROUND_TO_ZERO = 3 << 22 };
static uint64_t get_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void set_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
#error "Say how this processor's floating-point mode is set."
#endif

int main(void)
{
    /* Both states emit the standard log-normal, so the chain does not affect the likelihood. */
    static const double start[] = {0.6, 0.4}, moves[] = {0.7, 0.3, 0.4, 0.6};
    static const double parameters[] = {0, 1, 0, 1}, rows[] = {0.5, DBL_MIN / 1024, 3};
    static const hmmc_factor factor = {"log_normal", 1, 2, parameters};
    hmmc_spec spec = {
        .n_states = 2, .start = start, .transitions = moves, .n_factors = 1, .factors = &factor};
    double expected = 0;
    for (size_t t = 0; t < 3; t++)
        expected -= log(rows[t]) * (1 + log(rows[t]) / 2) + log(2 * acos(-1)) / 2;

    const uint64_t usual = get_mode(),
                   modes[] = {usual, usual | FLUSH_TO_ZERO, usual | ROUND_TO_ZERO};
    for (spec.isa = HMMC_ISA_BASELINE; spec.isa <= hmmc_best_isa(); spec.isa++) {
        if (!hmmc_has_isa(spec.isa)) continue;
        hmmc_model *model;
        CHECK(hmmc_model_new(&spec, &model) == HMMC_OK);
        for (size_t m = 0; m < 3; m++) {
            snprintf(current_case, sizeof current_case, "isa %d, mode %zu", (int)spec.isa, m);
            double found;
            set_mode(modes[m]);
            hmmc_status status = hmmc_score(model, rows, 3, &found);
            uint64_t after = get_mode();
            set_mode(usual);
            CHECK(status == HMMC_OK && is_close(found, expected, 1e-14));
            CHECK(after == modes[m]);
        }
        hmmc_model_free(model);
    }
    return 0;
}
