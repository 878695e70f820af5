// In-place FFTs of eight lines at once, one line in each lane.

#define OUT_OF_LINE static __attribute__((noinline)) AS_WIDE_AS_A_CELL

// What a transform there and back multiplies by in between, in the order of the spectrum.
typedef struct {
    global const cell *factors;
    float imaginary_sign;
} filter;

INLINE cell filtered(cell value, filter by, long index) {
    return times_stored(value, by.factors + index, by.imaginary_sign);
}

// The inverse DFT is the forward one, read backwards.
#define MIRRORED(j, radix) (j ? radix - j : 0)

// With AVX-512 a block's twiddles are `kept` in registers. With fewer, they would only be spilled.
#ifdef CELL_IS_A_REGISTER
#define TWIDDLE_PART(index) (voxels)(kept[index])
#else
#define TWIDDLE_PART(index) (voxels)(powers[index])
#endif
#define TWIDDLED(value, sign) \
    (j ? times_parts(value, TWIDDLE_PART(2 * j - 2), TWIDDLE_PART(2 * j - 1), sign) : value)

INLINE void butterfly(global cell *cells, long span, global const float *powers, const float *kept,
                      filter by, const int radix, const direction way) {
    cell v[LARGEST_RADIX];
    UNROLLED(radix, v[j] = cells[j * span])
    if (way != INVERSE) {
        UNROLLED(radix, v[j] = TWIDDLED(v[j], 1))
        dft(v, radix);
    }
    if (way == THERE_AND_BACK) { UNROLLED(radix, v[j] = filtered(v[j], by, j * span)) }
    if (way == FORWARD) {
        UNROLLED(radix, cells[j * span] = v[j])
    } else {
        dft(v, radix);
        UNROLLED(radix, cells[j * span] = TWIDDLED(v[MIRRORED(j, radix)], -1))
    }
}

INLINE void pass_of_radix(global cell *cells, long blocks, long span, global const float *powers,
                          filter by, lookahead *shared, const int radix, const direction way) {
    lookahead ahead = *shared;
    uint turn = 0;
    for (long block = 0; block < blocks; block++, powers += 2 * (radix - 1)) {
        float kept[2 * LARGEST_RADIX];
        UNROLLED(radix - 1, kept[2 * j] = powers[2 * j]; kept[2 * j + 1] = powers[2 * j + 1])
        global cell *end = cells + span;
        do {
            if (turn++ % (BUTTERFLIES_PER_BURST / (way == THERE_AND_BACK ? 2 : 1)) == 0)
                fetch_burst(&ahead);
            butterfly(cells, span, powers, kept, by, radix, way);
            by.factors++;
        } while (++cells < end);
        cells += (radix - 1) * span;
        by.factors += (radix - 1) * span;
    }
    shared->at = ahead.at;
}

OUT_OF_LINE void pass(global cell *cells, long blocks, long span, global const float *powers,
                      filter by, lookahead *ahead, int radix, direction way) {
    if (way == FORWARD)
        WITH_RADIX(radix, pass_of_radix(cells, blocks, span, powers, by, ahead, r, FORWARD))
    else if (way == INVERSE)
        WITH_RADIX(radix, pass_of_radix(cells, blocks, span, powers, by, ahead, r, INVERSE))
    else
        WITH_RADIX(radix, pass_of_radix(cells, blocks, span, powers, by, ahead, r, THERE_AND_BACK))
}

// A piece of a transform that is at most this many cells long stays in the first-level cache.
#define CACHED_CELLS 448
#define MOST_PASSES 15

// Transforms `width` interleaved lines, unnormalised: element i of line j is cells[i * width + j].
// The caller does the first `skipped` passes itself.
OUT_OF_LINE void run_passes(global cell *cells, line plan, long width, int skipped,
                            global const float *twiddles, direction way, filter by,
                            lookahead *ahead) {
    int radix[MOST_PASSES], passes = 0;
    long blocks[MOST_PASSES + 1] = {1}, size[MOST_PASSES + 1];
    for (long rest = plan.radices; rest; rest >>= 4, passes++) {
        radix[passes] = rest & 15;
        blocks[passes + 1] = blocks[passes] * radix[passes];
    }
    if (passes == skipped) {
        for (long i = 0; i < plan.length * width && way == THERE_AND_BACK; i++)
            cells[i] = filtered(cells[i], by, i);
        return;
    }
    size[passes] = width;
    for (int p = passes - 1; p >= 0; p--) size[p] = size[p + 1] * radix[p];

    // The passes before `inner` sweep everything; the others finish one cached piece after another.
    int inner = 0, last = passes - 1;
    while (inner < last && size[inner] > CACHED_CELLS) inner++;
    long within[MOST_PASSES + 1];
    within[inner] = 1;
    for (int p = inner; p < passes; p++) within[p + 1] = within[p] * radix[p];
    twiddles += 2 * (plan.first_twiddle - 1);

#define SWEEP(p, way) \
    pass(cells, blocks[p], size[p + 1], twiddles + 2 * blocks[p], by, ahead, radix[p], way)
#define ON_PIECE(p, way) \
    pass(cells + piece * size[inner], within[p], size[p + 1], \
         twiddles + 2 * (blocks[p] + piece * within[p] * (radix[p] - 1)), by, ahead, radix[p], way)

    for (int p = skipped; p < inner && way != INVERSE; p++) SWEEP(p, FORWARD);
    for (long piece = 0; piece < blocks[inner]; piece++, by.factors += size[inner]) {
        int first = inner > skipped ? inner : skipped;
        for (int p = first; p < last && way != INVERSE; p++) ON_PIECE(p, FORWARD);
        ON_PIECE(last, way);
        for (int p = last - 1; p >= first && way != FORWARD; p--) ON_PIECE(p, INVERSE);
    }
    for (int p = inner - 1; p >= skipped && way != FORWARD; p--) SWEEP(p, INVERSE);
}

INLINE void transform(global cell *cells, line plan, long width, global const float *twiddles,
                      direction way, lookahead ahead) {
    run_passes(cells, plan, width, 0, twiddles, way, (filter){cells, 1}, &ahead);
}
