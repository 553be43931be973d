/* The core's arithmetic ceiling: independent chains of multiply-adds that never leave registers. */
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 8, CHAINS = 16 };
#elif defined(__AVX__)
enum { LANES = 4, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 2, CHAINS = 24 };
#else
enum { LANES = 2, CHAINS = 12 };
#endif
enum { ROUNDS = 10000000, TRIALS = 5 };

typedef double vec __attribute__((vector_size(8 * LANES)));

/* Volatile, so that the compiler can neither predict the loop nor discard it. */
static volatile vec source, sink;

static double multiply_adds_per_second(void)
{
    vec factor = source + 0.5, term = source + 1, chains[CHAINS];
    for (int i = 0; i < CHAINS; i++) chains[i] = source;
    clock_t began = clock();
    for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++) chains[i] = chains[i] * factor + term;
    }
    for (int i = 0; i < CHAINS; i++) sink = chains[i];
    return (double)ROUNDS * CHAINS * LANES * CLOCKS_PER_SEC / (double)(clock() - began);
}

int main(void)
{
    for (int trial = 0; trial < TRIALS; trial++) printf("%g\n", multiply_adds_per_second());
    return 0;
}
