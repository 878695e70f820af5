// What the model leaves of the data: how much, and the removal of its smooth part. See misfit.py.

// As in misfit.py.
#define FARTHEST 48

INLINE float biweight(int distance, int reach) {
    float share = (float)distance / (reach + 1), rest = 1 - share * share;
    return rest * rest;
}

INLINE long mirrored(long at, long length) {
    return at < 0 ? -1 - at : at < length ? at : 2 * length - 1 - at;
}

// The taps at one distance, and where the rows at that distance start.
typedef struct {
    float y, x;
    long above, below;
} tap_pair;

// Smooths the residuals within each plane, which is mirrored at its edges, and takes `share` of that
// from the data. The sums are of the prediction, and of the squares of the smooth part and the rest.
kernel void weigh_misfit(triple size, triple reach, float scale, float share, float shift,
                         float black, global const float *residuals, global float *data,
                         global float *sums) {
    local float line[SEGMENT + 2 * FARTHEST + 32] __attribute__((aligned(64)));
    local float4 shared[GROUP];
    local tap_pair pairs[FARTHEST + 1];
    segment part = own_segment(size.x);
    long start = part.row * size.x, origin = part.first - FARTHEST;
    segment wider = {part.row, greater(part.first - reach.x, 0), lesser(part.end + reach.x, size.x)};
    residuals += GUARD;

    long y = part.row % size.y;
    for (int n = 1 + get_local_id(0); n <= greater(reach.y, reach.x); n += GROUP)
        pairs[n] = (tap_pair){biweight(n, reach.y), biweight(n, reach.x),
                              start + (mirrored(y - n, size.y) - y) * size.x,
                              start + (mirrored(y + n, size.y) - y) * size.x};
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_EACH_VOXELS(x, wider) {
        voxels sum = read_at(residuals, start + x);
        for (int n = 1; n <= reach.y; n++)
            sum += pairs[n].y * (read_at(residuals, pairs[n].above + x) +
                                 read_at(residuals, pairs[n].below + x));
        AT(line + x - origin) = scale * sum;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (long n = get_local_id(0); n < reach.x; n += GROUP) {
        long before = part.first - 1 - n, after = part.end + n;
        if (before < 0) line[before - origin] = line[mirrored(before, size.x) - origin];
        if (after >= size.x) line[after - origin] = line[mirrored(after, size.x) - origin];
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    voxels light = 0, coarse = 0, fine = 0;
    FOR_EACH_VOXELS(x, part) {
        place at = place_in(part, start, x, 0);
        voxels measured = read_voxels(data, at), residual = read_voxels(residuals, at);
        local float *centre = line + x - origin;
        voxels smooth = AT(centre);
        for (int n = 1; n <= reach.x; n++) smooth += pairs[n].x * (AT(centre - n) + AT(centre + n));
        smooth = (measured >= 0) & (LANE_NUMBERS < (uint)at.end) ? smooth : (voxels)(0);
        // Each voxel has a say by its light, so that empty surroundings do not dilute a misfit.
        voxels predicted = at_least(measured - residual, 0), say = at_least(predicted - shift, 0);
        light += say * predicted;
        coarse += say * smooth * smooth, fine += say * (residual - smooth) * (residual - smooth);
        // A voxel that is left out, or cut off, stays so. No other becomes so.
        voxels rest = at_least(measured - share * smooth, 1.001f * black);
        if (share > 0) write_voxels(data, at, measured < black ? measured : rest);
    }
    store_sums(light, coarse, fine, shared, sums + 3 * get_num_groups(0));
}
