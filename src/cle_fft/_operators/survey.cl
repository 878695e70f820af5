// Sums and the largest magnitude of an array. Each lane of each item reports its own share.

kernel void survey(long size, int is_complex, global const REAL *values, global reals *shares) {
    segment part = own_segment(size);
    unaligned_reals lanes;
    for (int i = 0; i < LANES; i++) lanes.part[i] = get_local_id(0) * LANES + i;
    reals offset = lanes.vector, total = 0, squares = 0, lost = 0, peak = 0, peak_offset = offset;
    FOR_EACH_VOXELS(x, part) {
        place at = place_in(part, 0, x, 0);
        reals value;
        if (is_complex) {
            interleaved number = read_interleaved(values, at);
            value = modulus(number.even, number.odd);
        } else {
            value = read_reals(values, at);
        }
        total += value;
        // Kahan's sum, since a correlation's error is a small difference of such sums.
        reals term = value * value - lost, sum = squares + term;
        lost = (sum - squares) - term, squares = sum;
        value = unsigned_value(value);
        peak_offset = value > peak ? offset : peak_offset;
        peak = value > peak ? value : peak;
        offset += GROUP * LANES;
    }
    shares += 4 * get_global_id(0);
    shares[0] = total, shares[1] = squares, shares[2] = peak, shares[3] = peak_offset;
}
