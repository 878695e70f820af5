// In-place FFTs of LANES lines at once, one line in each lane.

#define OUT_OF_LINE static __attribute__((noinline, min_vector_width(32 * LANES)))

// What a transform there and back multiplies by in between, in the order of the spectrum.
typedef struct {
    global const cell *factors;
    float imaginary_sign;
} filter;

INLINE cell filtered(cell value, filter by, long index) {
    return times_parts(value, by.factors[index].re, by.factors[index].im, by.imaginary_sign);
}

// The inverse DFT is the forward one, read backwards.
#define MIRRORED(j, radix) (j ? radix - j : 0)

// With 16 lanes a block's twiddles are `kept` in registers. AVX2 has too few, and would spill them.
#define TWIDDLE_PART(index) (voxels)(LANES == 16 ? kept[index] : powers[index])
#define TWIDDLED(value, sign) \
    (j ? times_parts(value, TWIDDLE_PART(2 * j - 2), TWIDDLE_PART(2 * j - 1), sign) : value)

INLINE void butterfly(global const cell *from, global cell *to, long span,
                      global const float *powers, const float *kept, filter by, const int radix,
                      const direction way) {
    cell v[MAX_RADIX];
    UNROLLED(radix, v[j] = from[j * span])
    if (way != INVERSE) {
        UNROLLED(radix, v[j] = TWIDDLED(v[j], 1))
        dft(v, radix);
    }
    if (way == THERE_AND_BACK) { UNROLLED(radix, v[j] = filtered(v[j], by, j * span)) }
    if (way == FORWARD) {
        UNROLLED(radix, to[j * span] = v[j])
    } else {
        dft(v, radix);
        UNROLLED(radix, to[j * span] = TWIDDLED(v[MIRRORED(j, radix)], -1))
    }
}

// `count` butterflies in each of some blocks. The cells of one lie `span` apart.
typedef struct {
    global cell *from, *to;
    long blocks, count, span;
    global const float *powers;
} butterflies;

INLINE void pass_of_radix(butterflies b, filter by, lookahead *shared, const int radix,
                          const direction way) {
    lookahead ahead = *shared;
    long gap = radix * b.span - b.count;
    for (long block = 0; block < b.blocks; block++, b.powers += 2 * (radix - 1)) {
        float kept[2 * MAX_RADIX];
        UNROLLED(radix - 1, kept[2 * j] = b.powers[2 * j]; kept[2 * j + 1] = b.powers[2 * j + 1])
        global cell *end = b.from + b.count;
        do {
            advance(&ahead, way == THERE_AND_BACK ? 2 * radix : radix);
            butterfly(b.from, b.to, b.span, b.powers, kept, by, radix, way);
            b.to++, by.factors++;
        } while (++b.from < end);
        b.from += gap, b.to += gap, by.factors += gap;
    }
    shared->at = ahead.at, shared->rest = ahead.rest, shared->work_left = ahead.work_left;
}

// Its work, for `ahead`, is the number of cells.
OUT_OF_LINE void pass(const butterflies *b, filter by, lookahead *ahead, int radix, direction way) {
    if (way == FORWARD) WITH_RADIX(radix, pass_of_radix(*b, by, ahead, r, FORWARD))
    else if (way == INVERSE) WITH_RADIX(radix, pass_of_radix(*b, by, ahead, r, INVERSE))
    else WITH_RADIX(radix, pass_of_radix(*b, by, ahead, r, THERE_AND_BACK))
}

// A piece of a transform that is at most this many cells long stays in the first-level cache.
#define CACHED_CELLS (28 * 1024 / (int)sizeof(cell))
#define MAX_PASSES 15

// The transform of `width` interleaved lines: element i of line j is cells[i * width + j].
//
// Pass p works on `blocks[p]` blocks of `size[p]` cells. The blocks of pass `inner` are the pieces.
// Going through them depth first keeps each block in the smallest cache that holds it.
typedef struct {
    int passes, first, inner, radix[MAX_PASSES];
    long blocks[MAX_PASSES + 1], size[MAX_PASSES + 1];
    // The larger of the counts of pieces in a block, and of blocks in a piece.
    uint ratio[MAX_PASSES];
    global const float *twiddles;
} schedule;

// The caller may do the first pass itself.
OUT_OF_LINE void plan_passes(schedule *s, line plan, long width, bool skips_first,
                             global const float *twiddles) {
    int passes = 0;
    s->blocks[0] = s->radix[0] = 1;
    for (long rest = plan.radices; rest; rest >>= 4, passes++) {
        s->radix[passes] = rest & 15;
        s->blocks[passes + 1] = s->blocks[passes] * s->radix[passes];
    }
    s->passes = passes;
    s->size[passes] = width;
    for (int p = passes - 1; p >= 0; p--) s->size[p] = s->size[p + 1] * s->radix[p];
    int inner = s->first = skips_first && passes;
    while (inner < passes - 1 && s->size[inner] > CACHED_CELLS) inner++;
    s->inner = inner;
    for (int p = 0; p < passes; p++)
        s->ratio[p] = p < inner ? s->blocks[inner] / s->blocks[p] : s->blocks[p] / s->blocks[inner];
    s->twiddles = twiddles + 2 * (plan.first_twiddle - 1);
}

INLINE long pieces_of(const schedule *s) { return s->blocks[s->inner]; }
INLINE long piece_cells(const schedule *s) { return s->size[s->inner]; }

INLINE void pass_on_blocks(const schedule *s, int p, long block, long blocks, global cell *from,
                           global cell *to, filter by, lookahead *ahead, direction way) {
    long start = block * s->size[p], span = s->size[p + 1];
    global const float *powers = s->twiddles + 2 * (s->blocks[p] + block * (s->radix[p] - 1));
    butterflies b = {from + start, to + start, blocks, span, span, powers};
    by.factors += start;
    pass(&b, by, ahead, s->radix[p], way);
}

// Carries a transform, unnormalised, through the pieces from `piece` to `end`. They must be taken
// in order. The signal is in `cells`, and `spectrum` may be the same memory.
OUT_OF_LINE void run_pieces(const schedule *s, uint piece, uint end, global cell *cells,
                            global cell *spectrum, direction way, filter by, lookahead *ahead) {
    const int inner = s->inner, last = s->passes - 1;
    global cell *from = way == INVERSE ? spectrum : cells, *to = way == FORWARD ? spectrum : cells;
    if (inner > last) {
        if (way != THERE_AND_BACK && from == to) return;
        for (long i = piece * piece_cells(s); i < end * piece_cells(s); i++)
            to[i] = way == THERE_AND_BACK ? filtered(from[i], by, i) : from[i];
        return;
    }
#define ON_BLOCK(p, way) pass_on_blocks(s, p, piece / s->ratio[p], 1, cells, cells, by, ahead, way)
#define ON_PIECE(p, from, to, way) \
    pass_on_blocks(s, p, (long)piece * s->ratio[p], s->ratio[p], from, to, by, ahead, way)
    for (; piece < end; piece++) {
        if (way != INVERSE) {
            for (int p = s->first; p < inner; p++)
                if (piece % s->ratio[p] == 0) ON_BLOCK(p, FORWARD);
            for (int p = inner; p < last; p++) ON_PIECE(p, cells, cells, FORWARD);
        }
        ON_PIECE(last, from, to, way);
        if (way != FORWARD) {
            for (int p = last - 1; p >= inner; p--) ON_PIECE(p, cells, cells, INVERSE);
            for (int p = inner - 1; p >= s->first; p--)
                if ((piece + 1) % s->ratio[p] == 0) ON_BLOCK(p, INVERSE);
        }
    }
}
