// The passes around the convolutions of a PSF that varies with depth; see blend.py.

// Where some planes start in each frame of an array, and how many planes such a frame has.
typedef struct {
    long first, count;
} planes;

INLINE long start_of(planes these, long frame, long plane, long plane_size) {
    return (frame * these.count + these.first + plane) * plane_size;
}

// Copies or adds `count` planes of each frame, each times its weight if there are any.
kernel void move_planes(long plane_size, long count, global const float *weights, int adds,
                        planes from, global const float *source, planes to, global float *target) {
    segment part = own_segment(plane_size);
    long frame = part.row / count, plane = part.row % count;
    float weight = weights ? weights[plane] : 1;
    FOR_EACH_VOXELS(x, part) {
        place here = place_in(part, start_of(from, frame, plane, plane_size), x, frame);
        place there = place_in(part, start_of(to, frame, plane, plane_size), x, frame);
        voxels value = weight * read_voxels(source, here);
        write_voxels(target, there, adds ? value + read_voxels(target, there) : value);
    }
}

kernel void finish_sums(long frame_size, global const float *sums, global float *finished,
                        global float *partial_sums FORMULA_PARAMETERS) {
    FOR_EACH_PLACE(at, frame_size) {
        voxels partial_sum = 0;
        voxels value = apply_formula(read_voxels(sums, at), at, &partial_sum FORMULA_ARGUMENTS);
        write_voxels(finished, at, value);
        if (partial_sums) write_voxels(partial_sums, at, partial_sum);
    }
}
