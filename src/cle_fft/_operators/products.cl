// Sums of products of two arrays. REAL is their type, or that of their parts if IS_COMPLEX.

#define JOINED(a, b) a##b
#define VECTOR_OF(type, count) JOINED(type, count)

#if IS_COMPLEX
typedef VECTOR_OF(REAL, 2) number;
#define AT(array, index) (number)(array[index], array[(index) + 1])
INLINE number product(number a, number b) {
    return (number)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}
#else
typedef REAL number;
#define AT(array, index) array[index]
INLINE number product(number a, number b) { return a * b; }
#endif

// result = the sum, over `terms`, of first * second.
kernel void multiply_and_sum(layout arrays, axis terms, global const REAL *first,
                             global const REAL *second, global number *result) {
    axis inner = arrays.outer_to_inner[AXES];
    segment part = own_segment(inner.length);
    long2 starts = row_starts(&arrays, part.row);
    FOR_EACH_COLUMN(x, part) {
        global const REAL *a = first + starts.x + x * inner.first_step;
        global const REAL *b = second + starts.y + x * inner.second_step;
        number sum = 0;
        for (long t = 0; t < terms.length; t++)
            sum += product(AT(a, t * terms.first_step), AT(b, t * terms.second_step));
        result[part.row * inner.length + x] = sum;
    }
}

#if LANES == 8 && !IS_COMPLEX
typedef struct __attribute__((packed)) {
    VECTOR_OF(REAL, 8) vector;
} eight;

// Four independent sums keep a CPU's multipliers busy.
#define BLOCK 32

INLINE void correlate_block(axis taps, long tap_rows, global const long *row_offsets,
                            global const REAL *source, global const REAL *weights,
                            global eight *result) {
    VECTOR_OF(REAL, 8) sum0 = 0, sum1 = 0, sum2 = 0, sum3 = 0;
    for (long row = 0; row < tap_rows; row++, weights += taps.length) {
        for (long t = 0; t < taps.length; t++) {
            global const eight *values =
                (global const eight *)(source + row_offsets[row] + t * taps.first_step);
            sum0 += weights[t] * values[0].vector, sum1 += weights[t] * values[1].vector;
            sum2 += weights[t] * values[2].vector, sum3 += weights[t] * values[3].vector;
        }
    }
    result[0].vector = sum0, result[1].vector = sum1, result[2].vector = sum2;
    result[3].vector = sum3;
}
#endif

// The weights are packed rows of taps. `row_offsets` says where in the source each row applies.
kernel void correlate(long first_group, layout arrays, axis taps, long tap_rows,
                      global const long *row_offsets, global const REAL *source,
                      global const REAL *weights, global number *result) {
    axis inner = arrays.outer_to_inner[AXES];
    segment part = segment_of(first_group + get_group_id(0), inner.length);
    long2 starts = row_starts(&arrays, part.row);
    source += starts.x, weights += starts.y, result += part.row * inner.length;
#ifdef BLOCK
    if (inner.first_step == 1 && part.end - part.first >= BLOCK) {
        for (long x = part.first; x < part.end; x += BLOCK) {
            long start = lesser(x, part.end - BLOCK);  // The last block overlaps the one before.
            correlate_block(taps, tap_rows, row_offsets, source + start, weights,
                            (global eight *)(result + start));
        }
        return;
    }
#endif
    FOR_EACH_COLUMN(x, part) {
        number sum = 0;
        for (long row = 0; row < tap_rows; row++)
            for (long t = 0; t < taps.length; t++)
                sum += product(
                    AT(source, x * inner.first_step + row_offsets[row] + t * taps.first_step),
                    AT(weights, (row * taps.length + t) * taps.second_step));
        result[x] = sum;
    }
}

// result += the second array, which broadcasts to it. Real arrays only.
kernel void add(layout arrays, global REAL *result, global const REAL *second) {
    axis inner = arrays.outer_to_inner[AXES];
    segment part = own_segment(inner.length);
    long2 starts = row_starts(&arrays, part.row);
    FOR_EACH_COLUMN(x, part)
        result[starts.x + x * inner.first_step] += second[starts.y + x * inner.second_step];
}
