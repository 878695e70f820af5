// Formulas on unshifted spectra.

INLINE reals raised(reals base, REAL exponent) {
    if (exponent < 0 || exponent > 64 || exponent != (int)exponent)
        return pow(base, (reals)(exponent));
    reals result = 1;
    for (int rest = exponent; rest; rest >>= 1, base *= base)
        if (rest & 1) result *= base;
    return result;
}

// The squared frequency is the sum of its row's and its column's. A squared period of zero sets no
// limit. The gains are written so that a power may overflow.
kernel void apply_butterworth(long frame_rows, long width, global const REAL *row_squares,
                              global const REAL *column_squares, REAL shortest_squared,
                              REAL longest_squared, REAL order, int takes_root,
                              global REAL *spectrum) {
    segment part = own_segment(width);
    REAL row_square = row_squares[part.row % frame_rows];
    FOR_EACH_VOXELS(x, part) {
        reals square = row_square + read_reals(column_squares, place_in(part, 0, x, 0)), loss = 1;
        if (shortest_squared > 0) loss = 1 + raised(square * shortest_squared, order);
        if (longest_squared > 0) loss *= 1 + 1 / raised(square * longest_squared, order);
        reals gain = 1 / (takes_root ? sqrt(loss) : loss);
        place at = place_in(part, part.row * width, x, 0);
        write_interleaved(spectrum, at, read_interleaved(spectrum, at) * from_parts(gain, gain));
    }
}

// result = first * conj(second), or only its phase. It may be an input.
kernel void cross_power(long size, int keeps_phase_only, REAL least, global const REAL *first,
                        global const REAL *second, global REAL *result) {
    segment part = own_segment(size);
    FOR_EACH_VOXELS(x, part) {
        place at = place_in(part, 0, x, 0);
        interleaved a = read_interleaved(first, at), b = read_interleaved(second, at);
        reals real = a.even * b.even + a.odd * b.odd, imaginary = a.odd * b.even - a.even * b.odd;
        if (keeps_phase_only) {
            reals magnitude = modulus(real, imaginary);
            reals gain = 1 / (magnitude < least ? (reals)(least) : magnitude);
            real *= gain, imaginary *= gain;
        }
        write_interleaved(result, at, from_parts(real, imaginary));
    }
}

// The spectrum's rows are `stored` long. What a real image's lack is their mirror image.
kernel void centre_power(long depth, long height, long width, long stored,
                         global const REAL *spectrum, global REAL *power) {
    segment part = own_segment(width);
    long z = (part.row / height + depth - depth / 2) % depth;
    long y = (part.row % height + height - height / 2) % height;
    long row = z * height + y, opposite = (depth - z) % depth * height + (height - y) % height;
    FOR_EACH_COLUMN(column, part) {
        long x = column < width / 2 ? column + width - width / 2 : column - width / 2;
        long at = 2 * (x < stored ? row * stored + x : opposite * stored + width - x);
        power[part.row * width + column] =
            spectrum[at] * spectrum[at] + spectrum[at + 1] * spectrum[at + 1];
    }
}
