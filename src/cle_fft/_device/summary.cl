// Statistics of each frame. Voxels that are masked or lie below the frame's cut are taken as zero.

typedef struct {
    // Only the mean square takes negative values as they are.
    float mean_square, mean, peak;
    // The shares of the voxels that count, and of those that are above zero.
    float counted, positive;
    // Of the logarithm to base two, roughly; a voxel that is not positive adds nothing.
    float mean_log;
    // The mean difference between neighbours in a row, and the highest value that two of them reach.
    float roughness, paired_peak;
    float non_finite;
} summary;

// A mask leaves a voxel out with zero or NaN.
INLINE voxels one_where_valid(voxels mask) {
    return (mask > 0) | (mask < 0) ? (voxels)(1) : (voxels)(0);
}

#if SUMMARY_KERNELS

// A peak this far above any pair of neighbours did not come through a microscope.
#define LONE_PEAK 100
// Data that is typically above this may be a camera's counts.
#define MIN_COUNT 0.5f

typedef struct {
    float mean, counted, dynamic_range, non_finite;
} totals;

INLINE summary merged(summary a, summary b) {
    return (summary){a.mean_square + b.mean_square,
                     a.mean + b.mean,
                     fmax(a.peak, b.peak),
                     a.counted + b.counted,
                     a.positive + b.positive,
                     a.mean_log + b.mean_log,
                     a.roughness + b.roughness,
                     fmax(a.paired_peak, b.paired_peak),
                     a.non_finite + b.non_finite};
}

// Only the first item gets the group's result.
INLINE summary merged_in_group(summary own, local summary *shared) {
    int item = get_local_id(0);
    shared[item] = own;
    for (int reach = GROUP / 2; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < reach) shared[item] = merged(shared[item], shared[item + reach]);
    }
    return shared[item];
}

INLINE voxels one_where_positive(voxels value) { return value > 0 ? (voxels)(1) : (voxels)(0); }

// The exponent of a positive number.
INLINE voxels rough_log(voxels value) {
    union {
        voxels value;
        voxel_bits bits;
    } number = {value};
    return as_voxels((number.bits >> 23) | 0x4b000000u) - (0x1p23f + 127);
}

kernel void summarise_segments(long size, global const float *frames, global const float *mask,
                               global const float *cuts, global summary *partial) {
    local summary shared[GROUP];
    segment part = own_segment(size);
    long start = part.row * size;
    float share = 1.0f / size, cut = cuts ? cuts[part.row] : 0;
    voxels mean = 0, peak = 0, counted = 0, positive = 0, logs = 0, roughness = 0, paired_peak = 0;
    voxels non_finite = 0, mean_square = 0;
    FOR_EACH_VOXELS(x, part) {
        place at = place_in(part, start, x, part.row);
        // The last voxel has no neighbour, and reads zero for it.
        place beside = {at.index + 1, at.frame, 0, (int)lesser(at.end, size - 1 - x)};
        voxels value = read_voxels(frames, at), next = beside.end ? read_voxels(frames, beside) : 0;
        if (mask) {
            voxels counts = one_where_valid(read_voxels(mask, at));
            value = counts > 0 ? value : (voxels)(0);
            if (beside.end)
                next = one_where_valid(read_voxels(mask, beside)) > 0 ? next : (voxels)(0);
            counted += counts;
        }
        non_finite += (value <= FLT_MAX) & (value >= -FLT_MAX) ? (voxels)(0) : (voxels)(1);
        mean_square += value * share * value;
        value = at_least(value - cut, 0), next = at_least(next - cut, 0);
        voxels lower = value < next ? value : next, higher = value < next ? next : value;
        mean += value * share;
        peak = value > peak ? value : peak;
        positive += one_where_positive(value);
        logs += value > 0 ? rough_log(value) : (voxels)(0);
        roughness += (higher - lower) * share;
        paired_peak = lower > paired_peak ? lower : paired_peak;
    }
    float length = get_local_id(0) == 0 ? part.end - part.first : 0;
    summary own = {sum_of_lanes(mean_square),
                   sum_of_lanes(mean),
                   largest_lane(peak),
                   (mask ? sum_of_lanes(counted) : length) * share,
                   sum_of_lanes(positive) * share,
                   sum_of_lanes(logs) * share,
                   sum_of_lanes(roughness),
                   largest_lane(paired_peak),
                   sum_of_lanes(non_finite)};
    own = merged_in_group(own, shared);
    if (get_local_id(0) == 0) partial[get_group_id(0)] = own;
}

// Each work-group merges `count` consecutive summaries.
kernel void merge_summaries(long count, global const summary *partial, global summary *frames) {
    local summary shared[GROUP];
    summary own = {0};
    for (long i = get_local_id(0); i < count; i += GROUP)
        own = merged(own, partial[get_group_id(0) * count + i]);
    own = merged_in_group(own, shared);
    if (get_local_id(0) == 0) frames[get_group_id(0)] = own;
}

// The peak over the geometric mean of the positive voxels. The tails of a noiseless simulation are
// no signal, so it is zero unless the peak stands alone or the voxels could be counts.
INLINE float dynamic_range_of(summary frame) {
    if (!(frame.positive > 0)) return 0;
    float typical = exp2(frame.mean_log / frame.positive + 0.5f);
    bool is_signal = typical > MIN_COUNT || frame.peak > LONE_PEAK * frame.paired_peak;
    return is_signal ? frame.peak / typical : 0;
}

kernel void find_totals(long count, global const summary *frames, global totals *whole) {
    local summary shared[GROUP];
    summary own = {0};
    for (long i = get_local_id(0); i < count; i += GROUP) {
        summary frame = frames[i];
        frame.peak = dynamic_range_of(frame);  // Peaks merge by their maximum.
        own = merged(own, frame);
    }
    own = merged_in_group(own, shared);
    if (get_local_id(0) == 0) *whole = (totals){own.mean, own.counted, own.peak, own.non_finite};
}

#endif
