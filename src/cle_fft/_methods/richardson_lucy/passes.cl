// What Richardson-Lucy does outside the blur's cycles: its start, and total variation.

kernel void start_flat(long frame_size, global const levels *frames, global float *estimate,
                       global float *latest) {
    FOR_EACH_PLACE(at, frame_size) {
        write_voxels(estimate, at, frames[at.frame].start);
        if (latest) write_voxels(latest, at, frames[at.frame].start);
    }
}

// The curvature div(grad x / |grad x|) of the estimate (Dey et al. 2006).
//
// The gradient takes forward differences and is zero across the far edges; the divergence is its
// negative adjoint.

typedef struct {
    voxels z, y, x;
} direction;

// The unit gradient at column `x` of `row`. `next_z` and `next_y` lead to the neighbouring rows.
//
// Where the gradient is below `softness` times the intensity, a full step would overshoot and flat
// regions would flicker in a checkerboard. There the direction shrinks instead.
INLINE direction unit_gradient(global const float *row, long next_z, long next_y, long x,
                               long width, float softness) {
    voxels here = read_clamped(row, x, width), soft = softness * here;
    direction g = {read_clamped(row + next_z, x, width) - here,
                   read_clamped(row + next_y, x, width) - here,
                   read_clamped(row, x + 1, width) - here};
    voxels scale = 1 / sqrt(g.z * g.z + g.y * g.y + g.x * g.x + soft * soft + 1e-24f);
    return (direction){g.z * scale, g.y * scale, g.x * scale};
}

kernel void find_curvature(triple size, float softness, global const float *estimate,
                           global short *curvature) {
    segment part = own_segment(size.x);
    long y = part.row % size.y, z = part.row / size.y % size.z;
    long plane = size.y * size.x, width = size.x;
    long next_z = z + 1 < size.z ? plane : 0, next_y = y + 1 < size.y ? width : 0;
    global const float *row = estimate + part.row * width;
    FOR_EACH_VOXELS(x, part) {
        direction here = unit_gradient(row, next_z, next_y, x, width, softness);
        // Before the first column the clamped row is flat, so this term vanishes as it should.
        voxels sum = here.x - unit_gradient(row, next_z, next_y, x - 1, width, softness).x;
        sum += here.z + here.y;
        if (z > 0) sum -= unit_gradient(row - plane, plane, next_y, x, width, softness).z;
        if (y > 0) sum -= unit_gradient(row - width, next_z, width, x, width, softness).y;
        write_shorts(curvature, place_in(part, part.row * width, x, 0), sum * (1 / CURVATURE_STEP));
    }
}
