/* One lane in standard C, for compilers without vector extensions. See vector.h. */
#define LANES 1
#define REGISTERS 16

typedef double vec;
typedef uint64_t ivec;
typedef unsigned vmask;

INLINE vec vsplat(double x) { return x; }
INLINE vec vfma(vec a, vec b, vec c) { return a * b + c; }
INLINE vec vmin(vec a, vec b) { return a < b ? a : b; }
INLINE vec vmax(vec a, vec b) { return a > b ? a : b; }
INLINE vec vsqrt(vec x) { return sqrt(x); }
INLINE vmask vless(vec a, vec b) { return a < b; }
INLINE vmask vequal(vec a, vec b) { return a == b; }
INLINE vec vselect(vmask m, vec a, vec b) { return m ? a : b; }
INLINE unsigned vmask_bits(vmask m) { return m; }
INLINE vmask vmask_of(unsigned bits) { return bits & 1; }
INLINE vec vgather(const double *table, const int32_t *index) { return table[*index]; }
INLINE vec vpick(const double *table, ivec index) { return table[index]; }
INLINE vec vrotate(vec x, size_t count) { return (void)count, x; }
INLINE vec vsum(vec x) { return x; }
INLINE vec vtop(vec x) { return x; }
INLINE void vtranspose(vec v[LANES]) { (void)v; }

INLINE ivec vbits(vec x)
{
    ivec bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

INLINE vec vfrom_bits(ivec bits)
{
    vec x;
    memcpy(&x, &bits, sizeof x);
    return x;
}
