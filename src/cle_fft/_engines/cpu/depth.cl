// The transforms along z, a few neighbouring cells of every plane at a time.
//
// Their first pass needs no twiddles. It reads straight from the planes' spectra, and on the way
// back it writes straight to them.

// As in grid.py.
#define CHUNK (BURST_BYTES / (int)sizeof(cell))

// The grid's planes from `begin` to `end`, which the work holds in this order. With `slots`, a run of
// them shares one place there; see `Job.runs`.
typedef struct {
    long begin, end;
    global const int *slots;
} held_planes;

INLINE long slot_of(held_planes z, long number) { return z.slots ? z.slots[number] : number; }
INLINE long count_slots(held_planes z) { return slot_of(z, z.end - z.begin - 1) + 1; }

// Whether the chunk of a spectrum's cell lies wholly past the end of its row.
INLINE bool is_padding(const grid *g, long at) {
    return (at - at % CHUNK) % g->band_cells >= g->row.length;
}

// Planes that are only written have to be fetched too.
INLINE lookahead next_chunk(const grid *g, held_planes source, held_planes result,
                            global const cell *chunk, global const void *otf, long bytes,
                            long work) {
    long planes = greater(count_slots(source), count_slots(result));
    return in_strides(chunk + CHUNK, planes, g->plane_cells * sizeof(cell), otf, bytes, work);
}

// Planes that the work does not hold are `outside`.
INLINE void edge_pass(const grid *g, held_planes z, global cell *work, global cell *outside,
                      global cell *chunk, lookahead *shared, const int radix, const bool inverse,
                      const bool adds) {
    lookahead ahead = *shared;
    long planes = g->depth.length / radix, span = planes * CHUNK;
    for (long first = 0; first < planes; first++) {
        global cell *ends[MAX_RADIX];
        UNROLLED(radix, long plane = first + j * planes;
                 ends[j] = plane >= z.begin && plane < z.end
                     ? work + slot_of(z, plane - z.begin) * g->plane_cells : outside)
        for (long i = 0; i < CHUNK; i++, chunk++) {
            advance(&ahead, radix);
            cell v[MAX_RADIX];
            UNROLLED(radix, v[j] = inverse ? chunk[j * span] : ends[j][i])
            dft(v, radix);
            UNROLLED(radix, if (adds) ends[j][i] = plus(ends[j][i], v[MIRRORED(j, radix)]);
                            else if (inverse) ends[j][i] = v[MIRRORED(j, radix)];
                            else chunk[j * span] = v[j])
        }
    }
    *shared = ahead;
}

OUT_OF_LINE void gather(const grid *g, held_planes z, global cell *work, global cell *zeros,
                        global cell *chunk, lookahead *ahead) {
    WITH_RADIX(g->depth.radices & 15, edge_pass(g, z, work, zeros, chunk, ahead, r, false, false))
}

OUT_OF_LINE void scatter(const grid *g, held_planes z, global cell *work, global cell *discarded,
                         global cell *chunk, lookahead *ahead) {
    const int radix = g->depth.radices & 15;
    if (!z.slots) {
        WITH_RADIX(radix, edge_pass(g, z, work, discarded, chunk, ahead, r, true, false))
        return;
    }
    for (long slot = count_slots(z) - 1; slot >= 0; slot--) {
        UNROLLED(CHUNK, work[slot * g->plane_cells + j] = cell_from(0, 0))
    }
    WITH_RADIX(radix, edge_pass(g, z, work, discarded, chunk, ahead, r, true, true))
}

// Convolves the cells from `at` to `end` of all planes, or stores their spectra as the OTF.
OUT_OF_LINE void transform_depth(const grid *g, const schedule *depth, held_planes source,
                                 held_planes result, long at, long end, global cell *work,
                                 global cell *otf, global cell *scratch, direction way,
                                 float imaginary_sign) {
    long cells = g->depth.length * CHUNK;
    global cell *zeros = scratch + cells, *discarded = zeros + CHUNK;
    UNROLLED(CHUNK, zeros[j] = discarded[j] = cell_from(0, 0))
    for (; at < end; at += CHUNK) {
        if (is_padding(g, at)) continue;
        global cell *factors = otf + at * g->depth.length;
        global cell *chunk = way == FORWARD ? factors : scratch;
        lookahead ahead = next_chunk(g, source, result, work + at, factors + cells,
                                     cells * sizeof(cell), 2 * depth->passes * cells);
        gather(g, source, work + at, zeros, chunk, &ahead);
        filter by = {factors, imaginary_sign};
        run_pieces(depth, 0, pieces_of(depth), chunk, chunk, way, by, &ahead);
        if (way != FORWARD) scatter(g, result, work + at, discarded, chunk, &ahead);
    }
}
