// The transforms along z, a few neighbouring cells of every plane at a time.
//
// Their first pass needs no twiddles. It reads straight from the planes' spectra, and on the way
// back it writes straight to them.

#define CHUNK 8

// The planes of `work` start at the window's beginning. All others are `outside`.
INLINE void edge_pass(const grid *g, window z, global cell *work, global cell *outside,
                      global cell *chunk, lookahead *shared, const int radix, const bool inverse) {
    lookahead ahead = *shared;
    long planes = g->depth.length / radix, span = planes * CHUNK;
    for (long first = 0; first < planes; first++) {
        global cell *ends[LARGEST_RADIX];
        UNROLLED(radix, long plane = first + j * planes;
                 ends[j] = plane >= z.begin && plane < z.end
                     ? work + (plane - z.begin) * g->plane_cells : outside)
        for (long i = 0; i < CHUNK; i++, chunk++) {
            if (i % BUTTERFLIES_PER_BURST == 0) fetch_burst(&ahead);
            cell v[LARGEST_RADIX];
            UNROLLED(radix, v[j] = inverse ? chunk[j * span] : ends[j][i])
            dft(v, radix);
            UNROLLED(radix, if (inverse) ends[j][i] = v[MIRRORED(j, radix)];
                            else chunk[j * span] = v[j])
        }
    }
    shared->at = ahead.at;
}

OUT_OF_LINE void gather(const grid *g, window z, global cell *work, global cell *zeros,
                        global cell *chunk, lookahead *ahead) {
    WITH_RADIX(g->depth.radices & 15, edge_pass(g, z, work, zeros, chunk, ahead, r, false))
}

OUT_OF_LINE void scatter(const grid *g, window z, global cell *work, global cell *discarded,
                         global cell *chunk, lookahead *ahead) {
    WITH_RADIX(g->depth.radices & 15, edge_pass(g, z, work, discarded, chunk, ahead, r, true))
}

// Convolves one band of all planes, or only stores its spectrum as the response.
OUT_OF_LINE void run_depth(const grid *g, tables t, window source, window result, long band,
                           global cell *work, global cell *response, global cell *scratch,
                           direction way, float imaginary_sign) {
    long cells = g->depth.length * CHUNK, plane_bytes = g->plane_cells * sizeof(cell);
    // Planes that are only written have to be fetched too.
    long planes = greater(source.end - source.begin, result.end - result.begin);
    global cell *zeros = scratch + cells, *discarded = zeros + CHUNK;
    UNROLLED(CHUNK, zeros[j] = cell_from(0, 0))
    for (long at = band * g->band_cells; at < (band + 1) * g->band_cells; at += CHUNK) {
        global cell *factors = response + at * g->depth.length;
        global cell *chunk = way == FORWARD ? factors : scratch;
        lookahead ahead = towards(work + at + CHUNK, planes * plane_bytes);
        ahead.stride = plane_bytes;
        lookahead next_factors = towards(factors + cells, cells * sizeof(cell));
        gather(g, source, work + at, zeros, chunk, &next_factors);
        run_passes(chunk, g->depth, CHUNK, 1, t.twiddles, way, (filter){factors, imaginary_sign}, &ahead);
        if (way != FORWARD) scatter(g, result, work + at, discarded, chunk, &next_factors);
    }
}
