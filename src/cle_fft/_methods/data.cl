// From an image to the data that a method fits; see data.py.

// A spike is a hot or a dead voxel. It misses what its row allows by more than the frame's
// roughness, so that noise makes none.
#define SPIKE_OVER_ROUGHNESS 8
#define SPIKE_REACH 3
#define SPIKE_OVER_RANGE 6
#define SPIKE_OVER_PSF 1.5f
#define DEAD_SHARE 0.25f
// Takes any value that is not negligible below MASKED, and back without rounding.
#define SPIKE_MARK -0x1p70f

kernel void take_sample(triple size, triple sampled, long stride, global const float *image,
                        global const float *mask, global float *sample) {
    segment part = own_segment(sampled.x);
    long y = part.row % sampled.y, z = part.row / sampled.y % sampled.z;
    long frame = part.row / sampled.y / sampled.z;
    long row = ((frame * size.z + z * stride) * size.y + y * stride) * size.x;
    FOR_EACH_COLUMN(x, part) {
        long from = row + x * stride;
        bool counts = !mask || mask[from] > 0 || mask[from] < 0;
        sample[part.row * sampled.x + x] = counts ? image[from] : NAN;
    }
}

INLINE float divisor(float unit) { return unit > FLT_MIN ? unit : FLT_MIN; }

// With a background, `frames` holds its levels in the image's units. Without, the start is the mean.
kernel void find_units(long count, int has_background, global const summary *summaries,
                       global levels *frames, global float *units) {
    segment part = own_segment(count);
    FOR_EACH_COLUMN(i, part) {
        summary image = summaries[i];
        levels given = {0, image.mean / (image.counted + NEGLIGIBLE)};
        if (has_background) given = frames[i];
        float unit = has_background ? fmax(image.peak, given.shift + given.start) : image.peak;
        float roughness = image.roughness / (image.positive + NEGLIGIBLE);
        units[i] = unit;
        unit = divisor(unit);
        frames[i] = (levels){given.shift / unit, given.start / unit, roughness / unit};
    }
}

// `data` may be `image`.
kernel void normalise(long frame_size, global const float *cuts, global const float *units,
                      global const float *mask, global const float *image, global float *data) {
    FOR_EACH_PLACE(at, frame_size) {
        float cut = cuts ? cuts[at.frame] : 0;
        voxels value = at_least(read_voxels(image, at) - cut, 0) / divisor(units[at.frame]);
        if (mask) value = one_where_valid(read_voxels(mask, at)) > 0 ? value : (voxels)(MASKED);
        write_voxels(data, at, value);
    }
}

// A fixed pseudo-random number from 0 to 1 for each position.
INLINE voxels hash_uniform(long position) {
    voxel_bits bits = (LANE_NUMBERS + (uint)position + 1) * 0x9e3779b1u;
    bits = (bits ^ (bits >> 15)) * 0x85ebca77u;
    bits = (bits ^ (bits >> 13)) * 0xc2b2ae3du;
    return as_voxels((bits >> 9) | 0x3f800000u) - 1;
}

// The voxels `offset` further on, which are MASKED beyond the frame.
INLINE voxels neighbours(global const float *frame, long x, int offset, long size) {
    voxels values = read_clamped(frame, x + offset, size);
    if (x + offset >= 0 && x + offset + LANES <= size) return values;
    return LANE_NUMBERS + (uint)(x + offset) < (uint)size ? values : (voxels)(MASKED);
}

// How high level ground allows the voxels from `x` on to be, whatever offset lies under it. The
// highest neighbour is ignored, as it may be hot too.
INLINE voxels highest_on_ground(global const float *frame, long x, long size) {
    voxels highest = 0, second = 0, lowest = 1;
    for (int offset = -SPIKE_REACH; offset <= SPIKE_REACH; offset++) {
        if (offset == 0) continue;
        voxels value = neighbours(frame, x, offset, size);
        voxels lower = value < highest ? value : highest;
        second = lower > second ? lower : second;
        highest = value > highest ? value : highest;
        lowest = (value >= 0) & (value < lowest) ? value : lowest;
    }
    return second + SPIKE_OVER_RANGE * (second < lowest ? (voxels)(1) : second - lowest);
}

// One where a voxel is a spike. On a slope, blurred light is never sharper than the PSF.
INLINE voxels find_spikes(voxels value, global const float *frame, long x, long size,
                          float sharpness, float roughness) {
    voxels before = neighbours(frame, x, -1, size), after = neighbours(frame, x, 1, size);
    voxels lower = before < after ? before : after;
    voxels on_slope = lower < 0 ? (voxels)(1) : SPIKE_OVER_PSF * sharpness * (before + after) / 2;
    voxels on_ground = highest_on_ground(frame, x, size);
    float margin = SPIKE_OVER_ROUGHNESS * roughness;
    voxels highest = on_slope < on_ground ? on_slope : on_ground;
    voxels is_hot = value - margin > highest ? (voxels)(1) : (voxels)(0);
    return value + roughness < DEAD_SHARE * lower ? (voxels)(1) : is_hot;
}

// No estimate can explain a spike, and the attempt would spoil the prediction of its neighbours.
// So spikes neither count nor judge.
kernel void hold_out(long frame_size, float share, float sharpness, global const levels *frames,
                     global const float *data, global float *marked) {
    FOR_EACH_PLACE(at, frame_size) {
        voxels value = read_voxels(data, at);
        voxels is_spike = find_spikes(value, data + at.frame * frame_size, x, frame_size, sharpness,
                                      frames[at.frame].roughness);
        voxels held = hash_uniform(x) < share ? -at_least(value, NEGLIGIBLE) : value;
        held = is_spike > 0 ? at_least(value, NEGLIGIBLE) * SPIKE_MARK : held;
        write_voxels(marked, at, value < 0 ? value : held);
    }
}

kernel void readmit_held_out(long size, global float *data) {
    FOR_EACH_PLACE(at, size) {
        voxels value = read_voxels(data, at);
        voxels held = value < MASKED ? value * (1 / SPIKE_MARK) : -value;
        held = held > NEGLIGIBLE ? held : (voxels)(0);
        write_voxels(data, at, (value < 0) & (value != MASKED) ? held : value);
    }
}
