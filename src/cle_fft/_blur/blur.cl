// The PSF, the weights H'M, and the way from the extended grid back to the field of view.

// A voxel that sends less light into the field of view than this, relative to the best-seen one,
// is barely seen. Rounding would decide its steps, so they are damped: it divides by this instead.
// Setting it to zero would darken the edges.
#define MIN_WEIGHT 1e-3f
// For a frame in which no voxel counts.
#define NO_WEIGHT 1e-20f

// `changes` may be `psf`.
kernel void mark_changes(long size, global const float *psf, global const float *kept,
                         global float *changes) {
    FOR_EACH_PLACE(at, size) {
        voxels value = read_voxels(psf, at);
        write_voxels(changes, at, value == read_voxels(kept, at) ? (voxels)(0) : (voxels)(1));
    }
}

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
        float smallest = MIN_WEIGHT * frames[at.frame].peak + NO_WEIGHT;
        write_voxels(weights, at, 1 / (weight > smallest ? weight : (voxels)(-smallest)));
    }
}

// Barely seen voxels still hold much of their start, which is no result, and become zero.
kernel void crop(triple size, triple extended, triple margin, global const float *units,
                 global const float *estimate, global const float *inverse_weights,
                 global const long *weight_offsets, global float *image) {
    segment part = own_segment(size.x);
    long y = part.row % size.y, z = part.row / size.y % size.z, frame = part.row / size.y / size.z;
    long row = (frame * extended.z + z + margin.z) * extended.y + y + margin.y;
    FOR_EACH_VOXELS(x, part) {
        place from = place_in(part, row * extended.x + margin.x, x, frame);
        voxels value = read_voxels(estimate, from) * units[frame];
        value = read_weights(inverse_weights, weight_offsets, from) > 0 ? value : (voxels)(0);
        write_voxels(image, place_in(part, part.row * size.x, x, frame), value);
    }
}
