// As `voxels`, but in the precision REAL. A CPU has 8 lanes here.

#define PASTED(type, count) type##count
#define VECTOR_OF(type, count) PASTED(type, count)

#if LANES == 8
typedef VECTOR_OF(REAL, 8) reals;
typedef VECTOR_OF(REAL, 16) interleaved;
#else
typedef REAL reals;
typedef VECTOR_OF(REAL, 2) interleaved;
#endif

// `parts` values of the array make one lane. Lanes past the end of a row read as zero.
#define ACCESSORS(type, parts)                                                   \
    typedef union __attribute__((packed, aligned(sizeof(REAL)))) {               \
        type vector;                                                             \
        REAL part[parts * LANES];                                                \
    } unaligned_##type;                                                          \
    INLINE type read_##type(global const REAL *array, place at) {                \
        array += parts * at.index;                                               \
        if (LANES > 1 && at.end == LANES)                                        \
            return ((global const unaligned_##type *)array)->vector;             \
        unaligned_##type values = {(type)(0)};                                   \
        for (int i = 0; i < parts * at.end; i++) values.part[i] = array[i];      \
        return values.vector;                                                    \
    }                                                                            \
    INLINE void write_##type(global REAL *array, place at, type value) {         \
        array += parts * at.index;                                               \
        if (LANES > 1 && at.end == LANES) {                                      \
            ((global unaligned_##type *)array)->vector = value;                  \
            return;                                                              \
        }                                                                        \
        unaligned_##type values = {value};                                       \
        for (int i = 0; i < parts * at.end; i++) array[i] = values.part[i];      \
    }

ACCESSORS(reals, 1)
ACCESSORS(interleaved, 2)

INLINE interleaved from_parts(reals real, reals imaginary) {
    interleaved value;
    value.even = real, value.odd = imaginary;
    return value;
}

INLINE reals unsigned_value(reals value) { return value < 0 ? -value : value; }

// Squaring the parts as they are would overflow for the product of two large images' sums.
INLINE reals modulus(reals real, reals imaginary) {
    reals sum = unsigned_value(real) + unsigned_value(imaginary);
    reals scale = 1 / (sum > FLT_MIN ? sum : (reals)(FLT_MIN));
    real *= scale, imaginary *= scale;
    return (sum > FLT_MIN ? sum : (reals)(FLT_MIN)) * sqrt(real * real + imaginary * imaginary);
}
