/* Which instruction sets this processor and its operating system can run. */
#include "hmmc.h"

#ifdef HMMC_X86_KERNELS
#include <cpuid.h>

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

#ifdef __APPLE__
#include <stdio.h>
#include <sys/sysctl.h>

/* macOS turns a thread's AVX-512 state on at its first such instruction, so XCR0 says no until
 * then. Before 12.2 (Darwin 21.3), a signal could destroy the mask registers. */
static bool system_saves_avx512(unsigned saved_state)
{
    (void)saved_state;
    int offered = 0, major, minor;
    char release[64];
    return !sysctlbyname("hw.optional.avx512f", &offered, &(size_t){sizeof offered}, NULL, 0) &&
           offered &&
           !sysctlbyname("kern.osrelease", release, &(size_t){sizeof release}, NULL, 0) &&
           sscanf(release, "%d.%d", &major, &minor) == 2 &&
           (major > 21 || (major == 21 && minor >= 3));
}
#else
static bool system_saves_avx512(unsigned saved_state) { return has_all(saved_state, 0xe0); }
#endif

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
    if (!system_saves_avx512(saved_state) ||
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
