// Tapering an image, and shifting it.

typedef struct {
    long z, y, x;
} triple;

// result = (source - level) * its three axes' weights, padded with zeros. The weights follow one
// another, each as long as the result's axis.
kernel void taper(triple from, triple to, float level, global const float *weights,
                  global const float *source, global float *result) {
    segment part = own_segment(to.x);
    long z = part.row / to.y, y = part.row % to.y;
    float row_weight = weights[z] * weights[to.z + y];
    source += (lesser(z, from.z - 1) * from.y + lesser(y, from.y - 1)) * from.x;
    FOR_EACH_VOXELS(x, part) {
        voxels weight = row_weight * read_voxels(weights, place_in(part, to.z + to.y, x, 0));
        voxels value = read_clamped(source, x, from.x) - level;
        write_voxels(result, place_in(part, part.row * to.x, x, 0), weight * value);
    }
}

// result[p] = source[p + whole + fraction], interpolated linearly.
kernel void translate(triple shape, triple whole, float fraction_z, float fraction_y,
                      float fraction_x, global const float *source, global float *result) {
    segment part = own_segment(shape.x);
    long z = part.row / shape.y + whole.z, y = part.row % shape.y + whole.y;
    FOR_EACH_VOXELS(x, part) {
        voxels sum = 0;
        for (int corner = 0; corner < 4; corner++) {
            float weight = (corner / 2 ? fraction_z : 1 - fraction_z) *
                           (corner % 2 ? fraction_y : 1 - fraction_y);
            if (weight == 0) continue;
            long row = nearest_inside(z + corner / 2, shape.z) * shape.y +
                       nearest_inside(y + corner % 2, shape.y);
            voxels left = read_clamped(source + row * shape.x, x + whole.x, shape.x);
            voxels right = read_clamped(source + row * shape.x, x + whole.x + 1, shape.x);
            sum += weight * (left + fraction_x * (right - left));
        }
        write_voxels(result, place_in(part, part.row * shape.x, x, 0), sum);
    }
}
