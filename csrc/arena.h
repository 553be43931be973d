/* Allocations that are freed together. */
#ifndef HMMC_ARENA_H
#define HMMC_ARENA_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define ALIGNMENT 64

/* Start from {0}. `failed` stays set once an allocation fails, so one test can cover several. */
struct arena {
    void *newest;
    bool failed;
};

static inline size_t round_up(size_t n, size_t unit) { return (n + unit - 1) / unit * unit; }
static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t larger(size_t a, size_t b) { return a > b ? a : b; }

/* `count` items of `size` bytes, aligned for any vector and not initialised; or NULL. */
static inline void *arena_take(struct arena *arena, size_t count, size_t size)
{
    bool fits = size == 0 || count <= SIZE_MAX / 2 / size;
    void **block = fits ? malloc(count * size + sizeof(void *) + ALIGNMENT) : NULL;
    if (!block) {
        arena->failed = true;
        return NULL;
    }
    *block = arena->newest;
    arena->newest = block;
    char *start = (char *)(block + 1);
    return start + (-(uintptr_t)start & (ALIGNMENT - 1));
}

static inline void *arena_zeros(struct arena *arena, size_t count, size_t size)
{
    void *items = arena_take(arena, count, size);
    return items ? memset(items, 0, count * size) : NULL;
}

static inline void arena_free(struct arena *arena)
{
    while (arena->newest) {
        void **block = arena->newest;
        arena->newest = *block;
        free(block);
    }
    arena->failed = false;
}

#endif
