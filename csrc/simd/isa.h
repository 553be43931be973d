/* Names for code that is compiled once per instruction set.
 *
 * Every file under kernels/ is built with one HMMC_TARGET_* defined. What it exports is named
 * KERNEL(name), which differs for each build. Code outside kernels/ reaches a table of
 * functions with DECLARE_KERNEL and KERNEL_FOR. */
#ifndef HMMC_SIMD_ISA_H
#define HMMC_SIMD_ISA_H

#if defined(HMMC_TARGET_avx512)
#define KERNEL(name) hmmc_avx512_##name
#elif defined(HMMC_TARGET_avx2)
#define KERNEL(name) hmmc_avx2_##name
#else
#define KERNEL(name) hmmc_baseline_##name
#endif

/* A build for one machine defines HMMC_ONLY_ISA and its kernels' prefix. Otherwise
 * HMMC_X86_KERNELS says that it has compiled the AVX2 and AVX-512 kernels too. */
#ifdef HMMC_ONLY_ISA
#define JOIN_EXPANDED(prefix, name) prefix##name
#define JOIN(prefix, name) JOIN_EXPANDED(prefix, name)
#define DECLARE_KERNEL(type, name) extern const type JOIN(HMMC_ONLY_KERNELS, name)
#define KERNEL_FOR(isa, name) ((void)(isa), &JOIN(HMMC_ONLY_KERNELS, name))
#elif defined(HMMC_X86_KERNELS)
#define DECLARE_KERNEL(type, name) \
    extern const type hmmc_baseline_##name, hmmc_avx2_##name, hmmc_avx512_##name
#define KERNEL_FOR(isa, name)                       \
    ((isa) == HMMC_ISA_AVX512 ? &hmmc_avx512_##name \
     : (isa) == HMMC_ISA_AVX2 ? &hmmc_avx2_##name   \
                              : &hmmc_baseline_##name)
#else
#define DECLARE_KERNEL(type, name) extern const type hmmc_baseline_##name
#define KERNEL_FOR(isa, name) ((void)(isa), &hmmc_baseline_##name)
#endif

#endif
