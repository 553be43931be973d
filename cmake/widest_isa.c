/* Exits with 0, 1 or 2 if this x86 machine's widest instruction set is SSE2, AVX2 or AVX-512. */
#define HMMC_X86_KERNELS
#include "../csrc/simd/isa.c"

int main(void) { return hmmc_best_isa() - HMMC_ISA_BASELINE; }
