// Statistics of each frame. Mean and peak take negative values as zero.

typedef struct {
    float mean, mean_square, peak, non_finite;
} summary;

#if SUMMARY_KERNELS

INLINE summary merged(summary a, summary b) {
    return (summary){a.mean + b.mean, a.mean_square + b.mean_square, fmax(a.peak, b.peak),
                     a.non_finite + b.non_finite};
}

INLINE void store_for_group(summary own, local summary *shared, global summary *summaries) {
    int item = get_local_id(0);
    shared[item] = own;
    for (int reach = GROUP / 2; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < reach) shared[item] = merged(shared[item], shared[item + reach]);
    }
    if (item == 0) summaries[get_group_id(0)] = shared[0];
}

kernel void summarise_segments(long frame_size, global const float *frames,
                               global summary *partial) {
    local summary shared[GROUP];
    segment part = own_segment(frame_size);
    float share = 1.0f / frame_size;
    voxels mean = 0, mean_square = 0, peak = 0, non_finite = 0;
    FOR_EACH_VOXELS(x, part) {
        voxels value = read_voxels(frames, place_in(part, part.row * frame_size, x, part.row));
        non_finite += (value <= FLT_MAX) & (value >= -FLT_MAX) ? (voxels)(0) : (voxels)(1);
        mean += at_least(value, 0) * share;
        mean_square += value * share * value;
        peak = value > peak ? value : peak;
    }
    summary own = {sum_of_lanes(mean), sum_of_lanes(mean_square), largest_lane(peak),
                   sum_of_lanes(non_finite)};
    store_for_group(own, shared, partial);
}

// Each work-group merges `count` consecutive summaries.
kernel void merge_summaries(long count, global const summary *partial, global summary *whole) {
    local summary shared[GROUP];
    summary own = {0, 0, 0, 0};
    for (long i = get_local_id(0); i < count; i += GROUP)
        own = merged(own, partial[get_group_id(0) * count + i]);
    store_for_group(own, shared, whole);
}

#endif
