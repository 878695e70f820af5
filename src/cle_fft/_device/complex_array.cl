// Arithmetic on packed complex64 arrays.

#include <pyopencl-complex.h>

enum { ADD, SUBTRACT, MULTIPLY, DIVIDE };

// An operand without an array is `scalar`.
kernel void combine(long size, int operation, global const cfloat_t *left,
                    global const cfloat_t *right, float scalar_real, float scalar_imag,
                    global cfloat_t *result) {
    segment part = own_segment(size);
    cfloat_t scalar = cfloat_new(scalar_real, scalar_imag);
    FOR_EACH_COLUMN(i, part) {
        cfloat_t a = left ? left[i] : scalar, b = right ? right[i] : scalar;
        switch (operation) {
        case ADD: result[i] = cfloat_add(a, b); break;
        case SUBTRACT: result[i] = cfloat_sub(a, b); break;
        case MULTIPLY: result[i] = cfloat_mul(a, b); break;
        case DIVIDE: result[i] = cfloat_divide(a, b); break;
        }
    }
}

kernel void conjugate(long size, global const cfloat_t *values, global cfloat_t *result) {
    segment part = own_segment(size);
    FOR_EACH_COLUMN(i, part) result[i] = cfloat_conj(values[i]);
}

kernel void magnitude(long size, global const cfloat_t *values, global float *result) {
    segment part = own_segment(size);
    FOR_EACH_COLUMN(i, part) result[i] = cfloat_abs(values[i]);
}
