// Sums and the largest magnitude of an array. Each lane of each item reports its own share.

kernel void survey(long size, int is_complex, global const REAL *values, global reals *shares) {
    segment part = own_segment(size);
    unaligned_reals lanes;
    for (int i = 0; i < LANES; i++) lanes.part[i] = get_local_id(0) * LANES + i;
    reals offset = lanes.vector, peak = 0, peak_offset = offset;
    // Sums in two levels keep their precision, and a correlation's error is a small difference of them.
    reals total = 0, squares = 0, recent_total = 0, recent_squares = 0;
    int steps = 0;
    FOR_EACH_VOXELS(x, part) {
        place at = place_in(part, 0, x, 0);
        reals value;
        if (is_complex) {
            interleaved number = read_interleaved(values, at);
            value = modulus(number.even, number.odd);
        } else {
            value = read_reals(values, at);
        }
        recent_total += value, recent_squares += value * value;
        if (++steps % 64 == 0)
            total += recent_total, squares += recent_squares, recent_total = recent_squares = 0;
        value = unsigned_value(value);
        peak_offset = value > peak ? offset : peak_offset;
        peak = value > peak ? value : peak;
        offset += GROUP * LANES;
    }
    shares += 4 * get_global_id(0);
    shares[0] = total + recent_total, shares[1] = squares + recent_squares;
    shares[2] = peak, shares[3] = peak_offset;
}
