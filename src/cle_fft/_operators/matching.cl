// The mean and variance of every window of an image, one axis at a time, for template matching.
//
// Running sums of values and their squares would cancel in float32. So the windows are taken in
// blocks of `taps`, which all hold one voxel, the pivot, and the sums are of differences from it:
// from the pivot back to each window's start, and then on to its end. Nothing is ever taken out of a
// sum, a flat window has a variance of exactly zero, and the work does not grow with the window.

typedef struct {
    long z, y, x;
} triple;

// result = (source - level) * gain, mirrored into margins that start `before` the source.
kernel void centre_and_mirror(triple from, triple to, triple before, float level, float gain,
                              global const float *source, global float *result) {
    segment part = own_segment(to.x);
    long z = extended_index(part.row / to.y - before.z, from.z, BOUNDARY_REFLECT);
    long y = extended_index(part.row % to.y - before.y, from.y, BOUNDARY_REFLECT);
    source += (z * from.y + y) * from.x;
    FOR_EACH_VOXELS(x, part) {
        lanes values;
        long first = x - before.x;
        if (first >= 0 && first + LANES <= from.x)
            values.vector = read_voxels(source, (place){first, 0, 0, LANES});
        else
            for (int i = 0; i < LANES; i++)
                values.lane[i] = source[extended_index(first + i, from.x, BOUNDARY_REFLECT)];
        write_voxels(result, place_in(part, part.row * to.x, x, 0), (values.vector - level) * gain);
    }
}

// Running sums through the lanes, on top of the last lane of those before.
#if LANES == 8
INLINE voxels summed_up(voxels v, voxels before) {
    v += (voxels)(0, v.s012, 0, v.s456);
    v += (voxels)(0, 0, v.s01, 0, 0, v.s45);
    return v + (voxels)((float4)(0), v.s3333) + before.s7;
}
INLINE voxels summed_down(voxels v, voxels before) {
    v += (voxels)(v.s123, 0, v.s567, 0);
    v += (voxels)(v.s23, 0, 0, v.s67, 0, 0);
    return v + (voxels)(v.s4444, (float4)(0)) + before.s0;
}
#else
INLINE voxels summed_up(voxels v, voxels before) { return v + before; }
INLINE voxels summed_down(voxels v, voxels before) { return v + before; }
#endif

INLINE place up_to(long x, long end) { return (place){x, 0, 0, (int)lesser(end - x, LANES)}; }

// Along the last axis. Each item takes whole blocks. A CPU's one item takes them in order, so its
// vectors may spill into the next.
kernel void slide_along_rows(long width, long taps, global const float *values, global float *means,
                             global float *variances) {
    long windows = width - taps + 1;
    segment part = own_segment((windows + taps - 1) / taps);
    long own_end = lesser(part.end * taps, windows);
    float share = 1.0f / taps;
    values += part.row * width, means += part.row * windows, variances += part.row * windows;
    FOR_EACH_COLUMN(block, part) {
        long first = block * taps, end = lesser(first + taps, windows);
        float pivot = values[first + taps - 1];
        voxels sum = 0, squares = 0;
        for (long x = first + (taps - 1) / LANES * LANES; x >= first; x -= LANES) {
            voxels difference = read_voxels(values, up_to(x, width)) - pivot;
            difference = LANE_NUMBERS < (uint)(first + taps - x) ? difference : (voxels)(0);
            sum = summed_down(difference, sum);
            squares = summed_down(difference * difference, squares);
            if (x >= end) continue;
            write_voxels(means, up_to(x, own_end), sum);
            write_voxels(variances, up_to(x, own_end), squares);
        }
        sum = squares = 0;
        for (long x = first; x < end; x += LANES) {
            place at = up_to(x, own_end);
            voxels difference = read_voxels(values + taps - 1, at) - pivot;
            sum = summed_up(difference, sum);
            squares = summed_up(difference * difference, squares);
            voxels mean = (read_voxels(means, at) + sum) * share;
            write_voxels(variances, at, (read_voxels(variances, at) + squares) * share - mean * mean);
            write_voxels(means, at, pivot + mean);
        }
    }
}

#define STEPS (SEGMENT / (GROUP * LANES))
#define FOR_EACH_STEP(step, part) \
    for (long step = 0, x = part.first + get_local_id(0) * LANES; step < STEPS && x < part.end; \
         step++, x += GROUP * LANES)

// Along the middle axis of (outer, length, inner). With `scores`, this is the last axis to be done,
// and they turn from sums of products into coefficients.
kernel void slide_across_rows(long length, long inner, long taps, global const float *row_means,
                              global const float *row_variances, global float *means,
                              global float *variances, float least_variance, float gain,
                              global float *scores) {
    long windows = length - taps + 1, blocks = (windows + taps - 1) / taps;
    segment part = own_segment(inner);
    long outer = part.row / blocks, first = part.row % blocks * taps;
    long end = lesser(first + taps, windows), pivot_row = first + taps - 1;
    float share = 1.0f / taps;
    row_means += outer * length * inner, row_variances += outer * length * inner;
    voxels pivots[STEPS], sums[STEPS], squares[STEPS];
    FOR_EACH_STEP(step, part) {
        pivots[step] = read_voxels(row_means, place_in(part, pivot_row * inner, x, 0));
        sums[step] = squares[step] = 0;
    }
    for (long row = pivot_row; row >= first; row--) {
        FOR_EACH_STEP(step, part) {
            place from = place_in(part, row * inner, x, 0);
            voxels difference = read_voxels(row_means, from) - pivots[step];
            sums[step] += difference;
            squares[step] += difference * difference + read_voxels(row_variances, from);
            if (row >= end) continue;
            place to = place_in(part, (outer * windows + row) * inner, x, 0);
            write_voxels(means, to, sums[step]);
            write_voxels(variances, to, squares[step]);
        }
    }
    FOR_EACH_STEP(step, part) sums[step] = squares[step] = 0;
    for (long row = first; row < end; row++) {
        FOR_EACH_STEP(step, part) {
            if (row > first) {
                place from = place_in(part, (row + taps - 1) * inner, x, 0);
                voxels difference = read_voxels(row_means, from) - pivots[step];
                sums[step] += difference;
                squares[step] += difference * difference + read_voxels(row_variances, from);
            }
            place to = place_in(part, (outer * windows + row) * inner, x, 0);
            voxels mean = (read_voxels(means, to) + sums[step]) * share;
            voxels variance = (read_voxels(variances, to) + squares[step]) * share - mean * mean;
            if (scores) {
                voxels score = at_least(read_voxels(scores, to) * gain / sqrt(variance), -1);
                score = score < 1 ? score : (voxels)(1);
                write_voxels(scores, to, variance > least_variance ? score : (voxels)(0));
            } else {
                write_voxels(means, to, pivots[step] + mean);
                write_voxels(variances, to, variance);
            }
        }
    }
}
