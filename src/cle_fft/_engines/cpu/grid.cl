// The periodic grid of one tile, and the spectra of its planes.
//
// A real plane of 2H rows is held as H complex rows: the upper half in the real parts, the lower
// in the imaginary ones. Transforming its columns modulo x^H - i makes the real convolution
// negacyclic, with a spectrum no larger than the plane and no symmetry to untangle. The sign of
// what wraps around is harmless, because only discarded results receive any.
//
// The columns are transformed with the lanes across them. Each band of LANES rows is then turned,
// so that the lanes lie across the rows, and transformed along its length. Its spectrum takes the
// place of its rows.
//
// A folded plane holds one long line, row after row. Twiddles between the two transforms then
// make them the transform of that line.

// The fields are explained in grid.py.
typedef struct {
    line depth, column, row;
    long is_folded, bands, band_cells, pitch, plane_cells, work_planes, scratch_cells, workers;
} grid;

typedef struct {
    schedule depth, column, row;
    global const cell *fold;
} transforms;

INLINE void multiply(global cell *cells, filter by, long count) {
    for (long i = 0; i < count; i++) cells[i] = filtered(cells[i], by, i);
}

OUT_OF_LINE void turn_band(long pitch, global const cell *rows, global cell *turned) {
    for (long block = 0; block < pitch; block++)
        transpose_cells(rows + block, pitch, turned + block * LANES, 1);
}

OUT_OF_LINE void turn_band_back(long pitch, global cell *rows, global const cell *turned) {
    for (long block = 0; block < pitch; block++)
        transpose_cells(turned + block * LANES, 1, rows + block, pitch);
}

// All of a plane's transform but the first pass of its columns, which tiles.cl does. The other
// passes keep step with the bands, so the plane goes through the cache once.
OUT_OF_LINE void sweep_bands(const grid *g, const transforms *t, global cell *plane,
                             global cell *turned, direction way, filter by) {
    const schedule *column = &t->column, *row = &t->row;
    const long cells = g->band_cells, piece = piece_cells(column);
    const long work = cells * (row->passes + 1) * (way == THERE_AND_BACK ? 2 : 1);
    for (long i = g->row.length; i < cells; i++) turned[i] = cell_from(0, 0);
    for (long band = 0, begun = 0, ended = 0; band < g->bands; band++, by.factors += cells) {
        global cell *own = plane + band * cells;
        long reached = lesser((band + 1) * cells, column->size[0]);
        lookahead ahead = nowhere();
        global const cell *next = (way == INVERSE ? own : by.factors) + cells;
        if (way != FORWARD && band + 1 < g->bands)
            ahead = towards(next, cells * sizeof(cell), work);

        if (way != INVERSE) {
            long needed = (reached + piece - 1) / piece;
            run_pieces(column, begun, needed, plane, plane, FORWARD, by, &ahead);
            begun = needed;
            turn_band(g->pitch, own, turned);
            if (g->is_folded) multiply(turned, (filter){t->fold + band * cells, 1}, g->row.length);
        }
        run_pieces(row, 0, pieces_of(row), turned, own, way, by, &ahead);
        if (way != FORWARD) {
            if (g->is_folded) multiply(turned, (filter){t->fold + band * cells, -1}, g->row.length);
            turn_band_back(g->pitch, own, turned);
            run_pieces(column, ended, reached / piece, plane, plane, INVERSE, by, &ahead);
            ended = reached / piece;
        }
    }
}

// `turns` holds the root that each row of the column transform stands for.
kernel void fill_fold_table(long length, long band_cells, global const float *turns,
                            global cell *fold) {
    long band = get_group_id(0);
    voxels half_turns = 2 * read_whole(turns + band * LANES);
    for (long x = 0; x < length; x++) {
        voxels angle = half_turns * ((float)x / length);
        fold[band * band_cells + x] = cell_from(cospi(angle), sinpi(angle));
    }
}
