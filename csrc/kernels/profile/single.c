/* The last filter: Forward in single precision. Its tables also serve to find domains. */
#include "single.h"

#define TOGETHER (REGISTERS > 16 ? 4 : 2)

INLINE void start_sequence(const tables *t, size_t length, row *r) { start_row(t, length, r); }

INLINE void step(const tables *t, size_t count, row *const rows[], const uint8_t symbols[])
{
    advance(t, count, rows, symbols, NULL);
    UNROLL_FOR (size_t i = 0; i < count; i++) keep_in_range(t, rows[i]);
}

#include "forward.h"

const profile_method KERNEL(profile_single) = {.prepare = prepare, .score = score};
