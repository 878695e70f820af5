// The periodic grid of one tile, and the spectra of its planes.
//
// A real plane of 2H rows is held as H complex rows: the upper half in the real parts, the lower
// in the imaginary ones. Transforming its columns modulo x^H - i makes the real convolution
// negacyclic, with a spectrum no larger than the plane and no symmetry to untangle. The sign of
// what wraps around is harmless, because only discarded results receive any.
//
// The columns are transformed with the lanes across them. Each band of eight rows is then turned,
// so that the lanes lie across the rows, and transformed along its length.
//
// A folded plane holds one long line, row after row. Twiddles between the two transforms then
// make them the transform of that line.

// The fields are explained in grid.py.
typedef struct {
    line depth, column, row;
    long is_folded, bands, band_cells, pitch, plane_cells, work_planes, scratch_cells, workers;
} grid;

typedef struct {
    global const float *twiddles;
    global const cell *fold;
} tables;

#define LOW_PAIRS(a, b) (float8)(a.s0, b.s0, a.s1, b.s1, a.s4, b.s4, a.s5, b.s5)
#define HIGH_PAIRS(a, b) (float8)(a.s2, b.s2, a.s3, b.s3, a.s6, b.s6, a.s7, b.s7)
#define LOW_QUADS(a, b) (float8)(a.s01, b.s01, a.s45, b.s45)
#define HIGH_QUADS(a, b) (float8)(a.s23, b.s23, a.s67, b.s67)

// Makes four whole vectors from one half of each of eight. Strides count cells.
INLINE void transpose_half(global const float4 *from, long from_stride, global float8 *to,
                           long to_stride) {
    float8 v[LARGEST_RADIX];
    UNROLLED(4, v[j] = (float8)(from[4 * j * from_stride], from[4 * (j + 4) * from_stride]))
    float8 low01 = LOW_PAIRS(v[0], v[1]), high01 = HIGH_PAIRS(v[0], v[1]);
    float8 low23 = LOW_PAIRS(v[2], v[3]), high23 = HIGH_PAIRS(v[2], v[3]);
    to[0] = LOW_QUADS(low01, low23);
    to[2 * to_stride] = HIGH_QUADS(low01, low23);
    to[4 * to_stride] = LOW_QUADS(high01, high23);
    to[6 * to_stride] = HIGH_QUADS(high01, high23);
}

// Exchanges the roles of lane and cell among eight cells.
INLINE void transpose_cells(global const cell *from, long from_stride, global cell *to,
                            long to_stride) {
    global const float4 *halves = (global const float4 *)from;
    global float8 *first = (global float8 *)to, *fifth = (global float8 *)(to + 4 * to_stride);
    transpose_half(halves, from_stride, first, to_stride);
    transpose_half(halves + 2, from_stride, first + 1, to_stride);
    transpose_half(halves + 1, from_stride, fifth, to_stride);
    transpose_half(halves + 3, from_stride, fifth + 1, to_stride);
}

INLINE void multiply(global cell *cells, global const cell *factors, long count, bool conjugate) {
    for (long i = 0; i < count; i++)
        cells[i] = times_stored(cells[i], factors + i, conjugate ? -1 : 1);
}

OUT_OF_LINE void turn_band(const grid *g, tables t, global const cell *plane, long band,
                           global cell *spectrum) {
    global const cell *rows = plane + band * LANES * g->pitch;
    for (long block = 0; block < g->band_cells / LANES; block++)
        transpose_cells(rows + block, g->pitch, spectrum + block * LANES, 1);
    if (g->is_folded) multiply(spectrum, t.fold + band * g->band_cells, g->band_cells, false);
}

OUT_OF_LINE void turn_band_back(const grid *g, tables t, global cell *plane, long band,
                                global cell *spectrum) {
    global cell *rows = plane + band * LANES * g->pitch;
    if (g->is_folded) multiply(spectrum, t.fold + band * g->band_cells, g->band_cells, true);
    for (long block = 0; block < g->band_cells / LANES; block++)
        transpose_cells(spectrum + block * LANES, 1, rows + block, g->pitch);
}

INLINE void transform_columns(const grid *g, tables t, global cell *plane, direction way) {
    transform(plane, g->column, g->pitch, t.twiddles, way, towards(plane, 0));
}

INLINE lookahead next_band(const grid *g, global const cell *band) {
    return towards(band + g->band_cells, g->band_cells * sizeof(cell));
}

// Destroys `plane`.
INLINE void forward_plane(const grid *g, tables t, global cell *plane, global cell *spectrum) {
    transform_columns(g, t, plane, FORWARD);
    for (long band = 0; band < g->bands; band++, spectrum += g->band_cells) {
        turn_band(g, t, plane, band, spectrum);
        transform(spectrum, g->row, 1, t.twiddles, FORWARD, next_band(g, spectrum));
    }
}

// Destroys `spectrum`.
INLINE void inverse_plane(const grid *g, tables t, global cell *plane, global cell *spectrum) {
    for (long band = 0; band < g->bands; band++, spectrum += g->band_cells) {
        transform(spectrum, g->row, 1, t.twiddles, INVERSE, next_band(g, spectrum));
        turn_band_back(g, t, plane, band, spectrum);
    }
    transform_columns(g, t, plane, INVERSE);
}

// The whole convolution of a grid that is one plane deep. One band follows the plane in scratch.
INLINE void convolve_plane(const grid *g, tables t, global cell *plane, filter by) {
    global cell *spectrum = plane + g->bands * LANES * g->pitch;
    transform_columns(g, t, plane, FORWARD);
    for (long band = 0; band < g->bands; band++, by.factors += g->band_cells) {
        lookahead next = next_band(g, by.factors);
        turn_band(g, t, plane, band, spectrum);
        run_passes(spectrum, g->row, 1, 0, t.twiddles, THERE_AND_BACK, by, &next);
        turn_band_back(g, t, plane, band, spectrum);
    }
    transform_columns(g, t, plane, INVERSE);
}

// `turns` holds the root that each row of the column transform stands for.
kernel void fill_fold_table(long band_cells, global const float *turns, global cell *fold) {
    long band = get_group_id(0);
    float8 half_turns = 2 * vload8(band, turns);
    for (long x = 0; x < band_cells; x++) {
        float8 angle = half_turns * ((float)x / band_cells);
        fold[band * band_cells + x] = cell_from(cospi(angle), sinpi(angle));
    }
}
