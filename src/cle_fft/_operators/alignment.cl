// The correlation coefficient of two images' overlap at each shift, and shifting an image.

typedef struct {
    long z, y, x;
} triple;

// result = (source - level) * its three axes' weights, which follow one another.
kernel void weigh(triple shape, float level, global const float *weights, global const float *source,
                  global float *result) {
    segment part = own_segment(shape.x);
    float row_weight = weights[part.row / shape.y] * weights[shape.z + part.row % shape.y];
    FOR_EACH_VOXELS(x, part) {
        voxels weight = row_weight * read_voxels(weights, place_in(part, shape.z + shape.y, x, 0));
        place at = place_in(part, part.row * shape.x, x, 0);
        write_voxels(result, at, weight * (read_voxels(source, at) - level));
    }
}

// Along the middle axis of (outer, length, inner): for each shift from -reach to reach, the sum and
// the sum of squares of what a line shares with its shifted self. The first axis reads `values`.
kernel void sum_overlaps(long lines, long length, long inner, long reach, global const float *values,
                         global const float2 *sums, global float2 *result) {
    segment part = own_segment(lines);
    FOR_EACH_COLUMN(line, part) {
        long from = line / inner * length * inner + line % inner;
        long unshifted = (line / inner * (2 * reach + 1) + reach) * inner + line % inner;
        for (int way = -1; way <= 1; way += 2) {
            float2 sum = 0;
            for (long shift = length - 1; shift >= 0; shift--) {
                long at = from + (way > 0 ? shift : length - 1 - shift) * inner;
                sum += values ? (float2)(values[at], values[at] * values[at]) : sums[at];
                if (shift <= reach && (shift || way > 0)) result[unshifted + way * shift * inner] = sum;
            }
        }
    }
}

// An overlap with less than this share of an image's squares holds mostly rounding.
#define MIN_SHARE 1e-4f

// `products` lies on a periodic grid. Both images have a sum of squares of one.
kernel void score_overlaps(triple shape, triple reach, triple grid, global const float *products,
                           global const float2 *fixed_sums, global const float2 *moving_sums,
                           global float *scores, global float *ranks) {
    long height = 2 * reach.y + 1, width = 2 * reach.x + 1;
    long last = (2 * reach.z + 1) * height * width - 1;
    segment part = own_segment(width);
    long z = part.row / height - reach.z, y = part.row % height - reach.y;
    float rows = (shape.z - greater(z, -z)) * (shape.y - greater(y, -y));
    products += ((z + grid.z) % grid.z * grid.y + (y + grid.y) % grid.y) * grid.x;
    FOR_EACH_COLUMN(column, part) {
        long x = column - reach.x, at = part.row * width + column;
        float each = 1 / (rows * (shape.x - greater(x, -x)));
        float2 a = fixed_sums[at], b = moving_sums[last - at];
        float a_share = a.y - a.x * a.x * each, b_share = b.y - b.x * b.x * each;
        float share = 0, score = 0;
        if (a_share > MIN_SHARE && b_share > MIN_SHARE) {
            share = sqrt(a_share * b_share);
            score = (products[x < 0 ? x + grid.x : x] - a.x * b.x * each) / share;
        }
        scores[at] = score;
        // A lone spot or a regular pattern matches at many shifts, so what an overlap holds counts too.
        ranks[at] = score > 0 ? score * sqrt(sqrt(share)) : 0;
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
