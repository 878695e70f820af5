// Puts a scrambled spectrum in order, or pads and crops for Bluestein's algorithm.

typedef struct {
    long z, y, x;
} triple;

// `positions` has the source index of each z, then each y, then each x. An x of -1 gives zero.
// A `mirrored` target is read from the negative frequencies, which makes the transform an inverse.
kernel void gather(triple size, long source_width, int mirrored, global const int *positions,
                   global const float2 *factors, global const float2 *source,
                   global float2 *target) {
    segment part = own_segment(size.x);
    long y = part.row % size.y, z = part.row / size.y % size.z, frame = part.row / size.y / size.z;
    if (mirrored) y = (size.y - y) % size.y, z = (size.z - z) % size.z;
    source += ((frame * size.z + positions[z]) * size.y + positions[size.z + y]) * source_width;
    FOR_EACH_COLUMN(column, part) {
        long x = mirrored && column ? size.x - column : column;
        int position = positions[size.z + size.y + x];
        float2 a = position < 0 ? (float2)(0) : source[position];
        float2 b = factors && position >= 0 ? factors[x] : (float2)(1, 0);
        target[part.row * size.x + column] =
            factors ? (float2)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x) : a;
    }
}
