# Keeps a call's working memory in the process for the next call.
#
# glibc returns freed memory to the system once it exceeds twice the largest block freed so far, and
# touching it again can take longer than the whole call. Freeing one large, untouched block raises
# that bar, just as freeing any large array would. Other allocators take no notice.

from libc.stdlib cimport free, malloc

cdef enum:
    LARGE_BLOCK = 30 << 20  # glibc ignores blocks above 32 MB.
    FEWEST_NUMBERS = 4096  # A job with fewer stays under the first bar.

cdef size_t freed_address = 0  # Noting it also keeps the compiler from dropping the allocation.


cdef inline void keep_heap(size_t n_numbers) noexcept:
    global freed_address
    cdef void *block
    if not freed_address and n_numbers >= FEWEST_NUMBERS:
        block = malloc(LARGE_BLOCK)
        freed_address = <size_t>block
        free(block)
