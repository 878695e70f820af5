// The element-wise kernels around VkFFT's in-place real transforms.
//
// `work` holds some planes of each frame's grid. Its rows are two floats longer than the grid's.

// The fields are explained in spectral.py.
typedef struct {
    long first, depth, frames, is_plane_major;
} planes;

typedef struct {
    long frame, z, y;
    global float *values;
} grid_row;

INLINE grid_row locate_row(const placement *p, planes held, long row, global float *work) {
    long plane = row / p->y.grid_length;
    long frame = held.is_plane_major ? plane % held.frames : plane / held.depth;
    long z = held.is_plane_major ? plane / held.frames : plane % held.depth;
    return (grid_row){frame, held.first + z, row - plane * p->y.grid_length,
                      work + row * (p->x.grid_length + 2)};
}

INLINE long source_index(axis_placement a, long position, long boundary) {
    return extended_index(a.source_at_origin + position, a.source_length, boundary);
}

kernel void pad(placement p, planes held, float gain, global const float *source,
                global float *work) {
    segment part = own_segment(p.x.grid_length);
    grid_row row = locate_row(&p, held, part.row, work);
    long z = source_index(p.z, row.z, p.boundary), y = source_index(p.y, row.y, p.boundary);
    long start = ((row.frame * p.z.source_length + z) * p.y.source_length + y) * p.x.source_length;
    FOR_EACH_COLUMN(column, part) {
        long x = source_index(p.x, column, p.boundary);
        row.values[column] = z < 0 || y < 0 || x < 0 ? 0 : gain * source[start + x];
    }
}

// Crops and applies the formula. Its values go to `result`, if there is one, and with `keep` they
// also stay in `work`, padded with zeros for the next forward transform.
kernel void finish(placement p, planes held, int keep, global float *work, global float *result,
                   global float *partial_sums FORMULA_PARAMETERS) {
    local float shared[GROUP];
    float partial_sum = 0;
    segment part = own_segment(p.x.grid_length);
    grid_row row = locate_row(&p, held, part.row, work);
    long z = row.z - p.z.first_result, y = row.y - p.y.first_result;
    bool is_inside = z >= 0 && z < p.z.result_length && y >= 0 && y < p.y.result_length;
    long start = ((row.frame * p.z.result_length + z) * p.y.result_length + y) * p.x.result_length;
    FOR_EACH_COLUMN(column, part) {
        long x = column - p.x.first_result;
        float value = 0;
        if (is_inside && x >= 0 && x < p.x.result_length) {
            place at = {start + x, row.frame, 0, 1};
            value = apply_formula(row.values[column], at, &partial_sum FORMULA_ARGUMENTS);
            if (result) result[at.index] = value;
        }
        if (keep) row.values[column] = value;
    }
    if (!partial_sums) return;
    shared[get_local_id(0)] = partial_sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) > 0) return;
    for (int item = 1; item < GROUP; item++) partial_sum += shared[item];
    partial_sums[get_group_id(0)] = partial_sum;
}
