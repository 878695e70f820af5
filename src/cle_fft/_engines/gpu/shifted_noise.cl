// The known answer of a convolution: noise, convolved with an impulse, is that noise shifted.
// Both have dense spectra, so every cell and twiddle of every stage takes part.

// Sound plans stay below 3e-6.
#define TOLERANCE 1e-4f

typedef struct {
    long z, y, x;
} triple;

INLINE float noise_at(long index) {
    uint bits = (uint)(index + 1) * 0x9e3779b1u;
    bits = (bits ^ (bits >> 15)) * 0x85ebca77u;
    return (bits ^ (bits >> 13)) * 0x1p-32f - 0.5f;
}

kernel void write_noise(long count, global float *values, global float *impulse) {
    segment part = own_segment(count);
    FOR_EACH_COLUMN(index, part) {
        values[index] = noise_at(index);
        if (index == 0) *impulse = 1;
    }
}

// Zeroes the impulse if any value is wrong. The shift is less than the size.
kernel void compare_with_noise(triple size, triple shift, global const float *values,
                               volatile global float *impulse) {
    segment part = own_segment(size.x);
    long y = (part.row % size.y + size.y - shift.y) % size.y;
    long z = (part.row / size.y + size.z - shift.z) % size.z;
    long start = (z * size.y + y) * size.x - shift.x;
    bool is_wrong = false;
    FOR_EACH_COLUMN(x, part) {
        float expected = x < shift.x ? -noise_at(start + x + size.x) : noise_at(start + x);
        is_wrong |= !(fabs(values[part.row * size.x + x] - expected) < TOLERANCE);
    }
    if (is_wrong) atomic_xchg(impulse, 0);
}
