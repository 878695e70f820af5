// result[outer, j, inner] = the sum over k of basis[k, j] * values[outer, k, inner], for RANK j.

#define RANK 16
// Rows that are summed while they are in cache, and in registers for four of the results.
#define RUN 16

kernel void project(long length, long inner, global const REAL *basis, global const REAL *values,
                    global REAL *result) {
    segment part = own_segment(inner);
    values += part.row * length * inner, result += part.row * RANK * inner;
    for (long first = 0; first < length; first += RUN) {
        long end = lesser(first + RUN, length);
        FOR_EACH_VOXELS(x, part) {
            for (int j = 0; j < RANK; j += 4) {
                reals sums[4] = {0, 0, 0, 0};
                for (long k = first; k < end; k++) {
                    reals value = read_reals(values, place_in(part, k * inner, x, 0));
                    global const REAL *weights = basis + k * RANK + j;
                    sums[0] += weights[0] * value, sums[1] += weights[1] * value;
                    sums[2] += weights[2] * value, sums[3] += weights[3] * value;
                }
                for (int i = 0; i < 4; i++) {
                    place at = place_in(part, (j + i) * inner, x, 0);
                    write_reals(result, at, first ? read_reals(result, at) + sums[i] : sums[i]);
                }
            }
        }
    }
}
