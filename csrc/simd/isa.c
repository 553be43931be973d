/* Which instruction sets this processor and its operating system can run. */
#include "hmmc.h"

#ifdef HMMC_X86_KERNELS
#include <cpuid.h>

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* cpuid itself, since __builtin_cpu_supports does not link under clang-cl. */
static hmmc_isa ask_processor(void)
{
    unsigned a, b, c, d, saved_state;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA))
        return HMMC_ISA_BASELINE;
    __asm__("xgetbv" : "=a"(saved_state), "=d"(d) : "c"(0));
    if (!has_all(saved_state, 0x06) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) ||
        !has_all(b, bit_AVX2))
        return HMMC_ISA_BASELINE;
    if (!has_all(saved_state, 0xe0) ||
        !has_all(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL))
        return HMMC_ISA_AVX2;
    return HMMC_ISA_AVX512;
}

/* Asking takes tens of microseconds in a virtual machine, and the answer never changes. */
hmmc_isa hmmc_best_isa(void)
{
    static int known;
    int isa = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (!isa) __atomic_store_n(&known, isa = (int)ask_processor(), __ATOMIC_RELAXED);
    return (hmmc_isa)isa;
}
#else
hmmc_isa hmmc_best_isa(void) { return HMMC_ISA_BASELINE; }
#endif

bool hmmc_has_isa(hmmc_isa isa)
{
    if (isa == HMMC_ISA_BEST) isa = hmmc_best_isa();
#ifdef HMMC_ONLY_ISA
    if (isa != HMMC_ONLY_ISA) return false;
#endif
    return (unsigned)isa <= (unsigned)hmmc_best_isa();
}
