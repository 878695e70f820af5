// Moving the planes of a tile between images and the grid: padding, cropping and the formula.

// Grid positions `begin` to `end` along one axis; position p is image index `origin + p`.
typedef struct {
    long begin, end, origin;
} window;

typedef struct {
    long frame;
    window z, y, x;
} tile;

INLINE window source_window(axis_placement a, long position, long boundary) {
    long origin = a.source_at_origin + position * a.results_per_tile;
    if (boundary != BOUNDARY_CONSTANT) return (window){0, a.grid_length, origin};
    return (window){greater(-origin, 0), lesser(a.source_length - origin, a.grid_length), origin};
}

INLINE window result_window(axis_placement a, long position) {
    long first = position * a.results_per_tile;
    long count = lesser(a.results_per_tile, a.result_length - first);
    return (window){a.first_result, a.first_result + count, first - a.first_result};
}

// Tiles are numbered through all frames, in C order.
INLINE tile locate_tile(const placement *p, long number, bool in_source) {
    long x = number % p->x.tiles, y = number / p->x.tiles % p->y.tiles;
    long z = number / (p->x.tiles * p->y.tiles) % p->z.tiles;
    long frame = number / (p->x.tiles * p->y.tiles * p->z.tiles);
    if (in_source)
        return (tile){frame, source_window(p->z, z, p->boundary),
                      source_window(p->y, y, p->boundary), source_window(p->x, x, p->boundary)};
    return (tile){frame, result_window(p->z, z), result_window(p->y, y), result_window(p->x, x)};
}

// One real row of a plane: its vectors lie two apart, because cells interleave the two halves.
typedef struct {
    global voxels *vectors;
    bool is_inside;
    long image_y;
    window x;
} plane_row;

INLINE plane_row locate_row(const grid *g, const tile *t, global cell *plane, long complex_row,
                            int is_lower) {
    long width = g->row.length;
    long row = complex_row + is_lower * g->column.length;
    long y = g->is_folded ? 0 : row, start = g->is_folded ? row * width : 0;
    window x = {greater(t->x.begin - start, 0), lesser(t->x.end - start, width), t->x.origin + start};
    bool is_inside = y >= t->y.begin && y < t->y.end;
    return (plane_row){(global voxels *)(plane + complex_row * g->pitch) + is_lower,
                       is_inside && x.begin < x.end, t->y.origin + y, x};
}

INLINE void clear_vectors(plane_row row, long begin, long end) {
    for (long v = begin; v < end; v++) row.vectors[2 * v] = 0;
}

INLINE voxels read_at_edge(global const float *values, const placement *p, window x, long v) {
    long first = v * LANES;
    if (p->boundary == BOUNDARY_CONSTANT) {
        place at = {x.origin + first, 0, greater(x.begin - first, 0), lesser(x.end - first, LANES)};
        return read_voxels(values, at);
    }
    lanes edge;
    for (int i = 0; i < LANES; i++) {
        long index = extended_index(x.origin + first + i, p->x.source_length, p->boundary);
        edge.lane[i] = first + i < x.end ? values[index] : 0;
    }
    return edge.vector;
}

// Complex rows that the first pass of the columns combines: `count` in a row from `first` on, and
// the same in each of its `parts`, which are `apart` rows apart.
typedef struct {
    long first, count, parts, apart;
} row_group;

#define FOR_EACH_REAL_ROW(part, k, rows) \
    for (long part = 0; part < rows.parts; part++) \
        for (long k = 0; k < 2 * rows.count; k++)

// A group stays in the first-level cache from its pass to its formula and its next pass.
INLINE row_group first_group(const grid *g, const schedule *column) {
    long parts = column->radix[0], apart = g->column.length / parts;
    long count = greater(CACHED_CELLS / 2 / (parts * g->pitch), 1);
    return (row_group){0, lesser(count, apart), parts, apart};
}

INLINE row_group next_group(row_group rows) {
    rows.first += rows.count;
    rows.count = lesser(rows.count, rows.apart - rows.first);
    return rows;
}

INLINE void first_pass(const grid *g, const schedule *column, row_group rows, global cell *plane,
                       direction way) {
    global cell *cells = plane + rows.first * g->pitch;
    long count = rows.count * g->pitch, span = rows.apart * g->pitch;
    butterflies b = {cells, cells, 1, count, span, column->twiddles + 2};
    lookahead ahead = nowhere();
    pass(&b, (filter){cells, 1}, &ahead, rows.parts, way);
}

OUT_OF_LINE void load_rows(const grid *g, const placement *p, const tile *t, long z, row_group rows,
                           global const float *source, float gain, global cell *plane) {
    long image_z = extended_index(t->z.origin + z, p->z.source_length, p->boundary);
    long first_row = (t->frame * p->z.source_length + image_z) * p->y.source_length;
    long ahead = rows.count * (g->is_folded ? g->row.length : p->x.source_length);
    FOR_EACH_REAL_ROW(part, k, rows) {
        plane_row row = locate_row(g, t, plane, rows.first + part * rows.apart + k / 2, k % 2);
        if (!row.is_inside) {
            clear_vectors(row, 0, g->pitch);
            continue;
        }
        long image_y = extended_index(row.image_y, p->y.source_length, p->boundary);
        global const float *values = source + (first_row + image_y) * p->x.source_length;
        long v = row.x.begin / LANES, end = (row.x.end + LANES - 1) / LANES;
        long whole_end = lesser(row.x.end, p->x.source_length - row.x.origin) / LANES;
        clear_vectors(row, 0, v);
        for (; v < end && row.x.origin + v * LANES < 0; v++)
            row.vectors[2 * v] = gain * read_at_edge(values, p, row.x, v);
        for (; v < whole_end; v++) {
            PREFETCH(values + row.x.origin + v * LANES + ahead);
            row.vectors[2 * v] = gain * read_whole(values + row.x.origin + v * LANES);
        }
        for (; v < end; v++) row.vectors[2 * v] = gain * read_at_edge(values, p, row.x, v);
        clear_vectors(row, end, g->pitch);
    }
}

INLINE void finish_vector(global voxels *vector, place at, global float *result, bool keep,
                          voxels *partial_sum FORMULA_PARAMETERS) {
    voxels value = apply_formula(*vector, at, partial_sum FORMULA_ARGUMENTS);
    if (result) {
        if (!keep) PREFETCH(result + at.index + at.ahead);
        write_voxels(result, at, value);
    }
    if (!is_whole(at)) value = are_inside(at) ? value : (voxels)(0);
    if (keep) *vector = value;
}

// Applies the formula. Its values go to `result`, if there is one, and with `keep` they also stay
// in the plane, padded with zeros for the next forward transform. Returns the partial_sum.
OUT_OF_LINE float finish_rows(const grid *g, const placement *p, const tile *t, long z,
                              row_group rows, global cell *plane, global float *result, bool keep
                              FORMULA_PARAMETERS) {
    voxels partial_sum = 0;
    long first_row = (t->frame * p->z.result_length + t->z.origin + z) * p->y.result_length;
    long frame = t->frame;
    long ahead = rows.count * (g->is_folded ? g->row.length : p->x.result_length);
    FOR_EACH_REAL_ROW(part, k, rows) {
        plane_row row = locate_row(g, t, plane, rows.first + part * rows.apart + k / 2, k % 2);
        if (!row.is_inside) {
            if (keep) clear_vectors(row, 0, g->pitch);
            continue;
        }
        long start = (first_row + row.image_y) * p->x.result_length + row.x.origin;
        long v = row.x.begin / LANES, end = (row.x.end + LANES - 1) / LANES;
        if (keep) {
            clear_vectors(row, 0, v);
            clear_vectors(row, end, g->pitch);
        }
        while (v < end) {
            place at = {start + v * LANES, frame, greater(row.x.begin - v * LANES, 0),
                        lesser(row.x.end - v * LANES, LANES), ahead};
            if (!is_whole(at)) {
                finish_vector(row.vectors + 2 * v++, at, result, keep, &partial_sum FORMULA_ARGUMENTS);
                continue;
            }
            for (; v < row.x.end / LANES; v++) {
                place whole = {start + v * LANES, frame, 0, LANES, ahead};
                finish_vector(row.vectors + 2 * v, whole, result, keep, &partial_sum FORMULA_ARGUMENTS);
            }
        }
    }
    return sum_of_lanes(partial_sum);
}

// One transform of the whole frame would spread a NaN everywhere. Tiles must not change that.
OUT_OF_LINE void spread_non_finite(const placement *tiled, long number, global float *result) {
    const placement p = *tiled;
    long frame_size = p.z.result_length * p.y.result_length * p.x.result_length;
    global float *frame = result + number * frame_size;
    bool is_finite = true;
    for (long z = 0; z < p.z.result_length; z++)
        for (long y = 0; y < p.y.result_length; y += p.y.results_per_tile)
            for (long x = 0; x < p.x.result_length; x += p.x.results_per_tile)
                is_finite &= isfinite(frame[(z * p.y.result_length + y) * p.x.result_length + x]) != 0;
    for (long i = 0; i < frame_size && !is_finite; i++) frame[i] = NAN;
}
