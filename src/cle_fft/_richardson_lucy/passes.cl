// What a deconvolution does before and after its iterations.

// A voxel that sends less light into the field of view than this, relative to the best-seen one,
// is barely seen. Rounding would decide its steps, so they are damped: it divides by this instead.
// Setting it to zero would darken the edges.
#define SMALLEST_WEIGHT 1e-3f

#define FOR_EACH_PLACE(at, frame_size) \
    segment part = own_segment(frame_size); \
    FOR_EACH_VOXELS(x, part) \
        for (place at = place_in(part, part.row * frame_size, x, part.row); at.end; at.end = 0)

INLINE float unit_of(summary frame) { return frame.peak > FLT_MIN ? frame.peak : FLT_MIN; }

kernel void normalise_psf(long size, global const summary *whole, global const float *psf,
                          global float *normalised) {
    FOR_EACH_PLACE(at, size)
        write_voxels(normalised, at, at_least(read_voxels(psf, at), 0) / whole->mean / (float)size);
}

kernel void mark_counted(long size, global const float *data, global float *marks) {
    FOR_EACH_PLACE(at, size)
        write_voxels(marks, at, read_voxels(data, at) < 0 ? (voxels)(0) : (voxels)(1));
}

// The sign marks barely seen voxels.
kernel void invert_weights(long frame_size, global const summary *frames, global float *weights) {
    FOR_EACH_PLACE(at, frame_size) {
        voxels weight = read_voxels(weights, at);
        float smallest = SMALLEST_WEIGHT * frames[at.frame].peak + NEGLIGIBLE;
        write_voxels(weights, at, 1 / (weight > smallest ? weight : (voxels)(-smallest)));
    }
}

// Zeroes the voxels that do not count, whatever they hold, and makes the mask zeros and ones.
kernel void apply_mask(long size, global float *mask, global float *image) {
    FOR_EACH_PLACE(at, size) {
        voxels counts = read_voxels(mask, at) != 0 ? (voxels)(1) : (voxels)(0);
        write_voxels(image, at, counts > 0 ? read_voxels(image, at) : (voxels)(0));
        write_voxels(mask, at, counts);
    }
}

// A fixed pseudo-random number from 0 to 1 for each position.
INLINE voxels lot(long position) {
    voxel_bits bits = (LANE_NUMBERS + (uint)position + 1) * 0x9e3779b1u;
    bits = (bits ^ (bits >> 15)) * 0x85ebca77u;
    bits = (bits ^ (bits >> 13)) * 0xc2b2ae3du;
    return as_voxels((bits >> 9) | 0x3f800000u) - 1;
}

kernel void normalise_data(long frame_size, global const summary *frames, float background,
                           float held_out_share, global const float *mask,
                           global const float *image, global float *data,
                           global float *backgrounds) {
    FOR_EACH_PLACE(at, frame_size) {
        float unit = unit_of(frames[at.frame]);
        voxels value = at_least(read_voxels(image, at), 0) / unit;
        value = lot(x) < held_out_share ? -at_least(value, NEGLIGIBLE) : value;
        if (mask) value = read_voxels(mask, at) > 0 ? value : (voxels)(MASKED);
        write_voxels(data, at, value);
        if (x == 0) backgrounds[at.frame] = background / unit;
    }
}

kernel void readmit_held_out(long size, global float *data) {
    FOR_EACH_PLACE(at, size) {
        voxels value = read_voxels(data, at);
        write_voxels(data, at, (value < 0) & (value > MASKED) ? -value : value);
    }
}

// The start is flat, at the mean of the voxels that count.
kernel void start_flat(long frame_size, global const summary *frames, global const summary *masks,
                       global float *estimate, global float *latest) {
    FOR_EACH_PLACE(at, frame_size) {
        float counted_share = masks ? masks[at.frame].mean + NEGLIGIBLE : 1;
        voxels level = frames[at.frame].mean / unit_of(frames[at.frame]) / counted_share;
        write_voxels(estimate, at, level);
        if (latest) write_voxels(latest, at, level);
    }
}

typedef struct {
    long z, y, x;
} triple;

// Cuts the field of view out of the estimate, in the units of the input. Barely seen voxels still
// hold much of the flat start, which is no result, and become zero.
kernel void crop(triple size, triple extended, triple margin, global const summary *frames,
                 global const float *estimate, global const float *inverse_weights,
                 global float *image) {
    segment part = own_segment(size.x);
    long y = part.row % size.y, z = part.row / size.y % size.z, frame = part.row / size.y / size.z;
    long row = (frame * extended.z + z + margin.z) * extended.y + y + margin.y;
    FOR_EACH_VOXELS(x, part) {
        place from = place_in(part, row * extended.x + margin.x, x, frame);
        voxels value = read_voxels(estimate, from) * frames[frame].peak;
        value = read_voxels(inverse_weights, from) > 0 ? value : (voxels)(0);
        write_voxels(image, place_in(part, part.row * size.x, x, frame), value);
    }
}
