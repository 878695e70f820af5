// What the adaptive method does outside its iterations: the start, the stop and the result.

kernel void start_roots(long size, global const levels *frames, float share, float shift,
                        global float *squares, global float *latest) {
    FOR_EACH_PLACE(at, size) {
        float level = fmax(share * frames->start, shift + DARKEST);
        write_voxels(squares, at, level);
        write_voxels(latest, at, sqrt(level));
    }
}

// Adds up three values over a work-group, each into an array with a place for every group.
INLINE void store_sums(voxels a, voxels b, voxels c, local float4 *shared, global float *sums) {
    int item = get_local_id(0);
    shared[item] = (float4)(sum_of_lanes(a), sum_of_lanes(b), sum_of_lanes(c), 0);
    for (int reach = GROUP / 2; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < reach) shared[item] += shared[item + reach];
    }
    if (item > 0) return;
    sums += get_group_id(0);
    sums[0] = shared[0].x, sums[get_num_groups(0)] = shared[0].y;
    sums[2 * get_num_groups(0)] = shared[0].z;
}

// Three arrays: the sums of x, x² and (v² - u²)² over each segment of the field of view. Deep
// in a masked region nothing holds the estimate, so it has no say.
kernel void measure_change(triple size, triple extended, triple margin, float shift,
                           float least_seen, global const float *inverse_weights,
                           global const float *squares, global const float *latest,
                           global float *sums) {
    local float4 shared[GROUP];
    segment part = own_segment(size.x);
    long row = (part.row / size.y + margin.z) * extended.y + part.row % size.y + margin.y;
    voxels light = 0, power = 0, change = 0;
    FOR_EACH_VOXELS(x, part) {
        place at = place_in(part, row * extended.x + margin.x, x, 0);
        voxels u = read_voxels(latest, at), ahead = read_voxels(squares, at) - u * u;
        voxels value = at_least(u * u - shift, 0);
        voxels inverse = read_voxels(inverse_weights, at);
        voxels counts = (inverse > 0) & (inverse * least_seen < 1) ? (voxels)(1) : (voxels)(0);
        value *= counts, ahead *= counts;
        light += value, power += value * value, change += ahead * ahead;
    }
    store_sums(light, power, change, shared, sums);
}

// A work-group adds up one array of sums, so that the host reads only a few numbers.
kernel void add_up(long length, global const float *sums, global float *totals) {
    local float shared[GROUP];
    const int item = get_local_id(0);
    float total = 0, lost = 0;
    sums += get_group_id(0) * length;
    for (long i = item; i < length; i += GROUP) {
        // Kahan's sum, since on a CPU one item has all the terms.
        float term = sums[i] - lost, next = total + term;
        lost = (next - total) - term, total = next;
    }
    shared[item] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item > 0) return;
    for (int other = 1; other < GROUP; other++) total += shared[other];
    totals[get_group_id(0)] = total;
}

kernel void square_roots(long size, float shift, float floor, global const float *latest,
                         global float *estimate) {
    FOR_EACH_PLACE(at, size) {
        voxels u = read_voxels(latest, at), value = u * u - shift;
        // What lies on the floor is dark, however its root was rounded.
        write_voxels(estimate, at, u > floor ? at_least(value, 0) : (voxels)(0));
    }
}
