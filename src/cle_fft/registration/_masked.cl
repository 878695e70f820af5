// Turns the sums over each shift's overlap into Pearson's coefficient, or 0 if it is small or flat.

kernel void score_masked(long size, REAL least_count, REAL least_norm, global const REAL *counts,
                         global const REAL *first_sums, global const REAL *second_sums,
                         global const REAL *first_squares, global const REAL *second_squares,
                         global REAL *products) {
    segment part = own_segment(size);
    FOR_EACH_VOXELS(x, part) {
        place at = place_in(part, 0, x, 0);
        reals count = rint(read_reals(counts, at)), each = 1 / (count > 1 ? count : (reals)(1));
        reals a = read_reals(first_sums, at), b = read_reals(second_sums, at);
        reals a_spread = read_reals(first_squares, at) - a * a * each;
        reals b_spread = read_reals(second_squares, at) - b * b * each;
        reals norm = sqrt((a_spread > 0) & (b_spread > 0) ? a_spread * b_spread : (reals)(0));
        reals score = (read_reals(products, at) - a * b * each) / norm;
        score = score < 1 ? score : (reals)(1);
        write_reals(products, at, (count >= least_count) & (norm > least_norm) ? score : (reals)(0));
    }
}
