// The stages of a convolution. They share one kernel so that the transforms compile only once.
//
// `work` holds, for each tile in flight, the spectra of the planes that are not padding.
// `otf` is the kernel's spectrum, or its terms (sums.cl), in the order in which it is used.

enum {
    LOAD,            // source -> work
    DEPTH,           // work -> along z, times the OTF, back along z -> work
    FINISH,          // work -> formula -> result
    TURN,            // work -> formula -> work, and the result if there is one
    WHOLE,           // source -> formula -> result, for a grid one plane deep
    LOAD_KERNEL,     // source -> work, noting whether its planes are symmetric
    DEPTH_OTF,  // work -> along z -> otf
};

// How an OTF is stored, and so applied along z: as that many terms of sums.cl, or transformed.
enum { TRANSFORMED };
typedef struct {
    long taps, terms_if_symmetric, terms_otherwise;
} depth_choice;

// Memory that outlasts a launch. All but `terms` are zero between two steps.
typedef struct {
    int arrived, drawn, left, is_spoilt, is_asymmetric, terms;
} counters;

OUT_OF_LINE void load_plane(const grid *g, const transforms *t, const placement *p,
                            const tile *from, long z, global const float *source, float gain,
                            global cell *plane) {
    for (row_group rows = first_group(g, &t->column); rows.count; rows = next_group(rows)) {
        load_rows(g, p, from, z, rows, source, gain, plane);
        first_pass(g, &t->column, rows, plane, FORWARD);
    }
    for (long i = g->column.length * g->pitch; i < g->bands * g->band_cells; i++)
        plane[i] = cell_from(0, 0);
}

// Returns the partial_sum. A value that is not finite has spread to the whole plane, and spoils it.
INLINE float finish_plane(const grid *g, const transforms *t, const placement *p, const tile *to,
                          long z, global cell *plane, global float *result, bool keep,
                          volatile global int *is_spoilt FORMULA_PARAMETERS) {
    float partial_sum = 0, first = *(global const float *)plane;
    if (!(first >= -FLT_MAX && first <= FLT_MAX)) atomic_xchg(is_spoilt, 1);
    for (row_group rows = first_group(g, &t->column); rows.count; rows = next_group(rows)) {
        first_pass(g, &t->column, rows, plane, INVERSE);
        partial_sum += finish_rows(g, p, to, z, rows, plane, result, keep FORMULA_ARGUMENTS);
        if (keep) first_pass(g, &t->column, rows, plane, FORWARD);
    }
    return partial_sum;
}

typedef struct {
    long stage, first_tile, tiles, parts, finished_frames;
    grid g;
    placement p;
    depth_choice choice;
} launch;

// Runs one stage on `tiles` tiles, each split into `parts`: planes, or runs of cells along z.
//
// Drivers hand out work-groups in batches, which leaves cores idle. So there are more groups than
// cores: the first to arrive become workers with a scratch area each, and draw parts until none
// is left. The last group to leave resets the counters. If these are a step's last tiles, and one of
// its tiles was spoilt, it also spreads that through the step's `finished_frames`.
kernel void run_stage(launch asked, volatile global counters *count, global const float *twiddles,
                      global const cell *fold, global const int *slots, global cell *scratch,
                      global cell *work, global cell *otf, global const float *source,
                      global float *result, global float *partial_sums FORMULA_PARAMETERS) {
    const int stage = asked.stage, tiles = asked.tiles, parts = asked.parts;
    const long first_tile = asked.first_tile, finished_frames = asked.finished_frames;
    const grid g = asked.g;
    const placement p = asked.p;
    const depth_choice choice = asked.choice;
    // The kernel takes the gain that makes a forward and an inverse transform the identity.
    const long cells = g.depth.length * g.column.length * g.row.length;
    const float gain = stage == LOAD_KERNEL ? 1.0f / cells : 1;
    // Even reads of the counters are atomic, since the last group writes them in the same launch.
    int worker = atomic_inc(&count->arrived), terms = atomic_or(&count->terms, 0);
    if (stage == DEPTH_OTF)
        terms = atomic_or(&count->is_asymmetric, 0) ? choice.terms_otherwise
                                                    : choice.terms_if_symmetric;
    filter by = {otf, p.correlate ? -1 : 1};
    scratch += lesser(worker, g.workers) * g.scratch_cells;
    transforms t;
    t.fold = fold;
    plan_passes(&t.depth, g.depth, CHUNK, true, twiddles);
    plan_passes(&t.column, g.column, g.pitch, true, twiddles);
    plan_passes(&t.row, g.row, 1, false, twiddles);

    for (int job; worker < g.workers && (job = atomic_inc(&count->drawn)) < tiles * parts;) {
        long slot = job / parts, part = job % parts;
        tile from = locate_tile(&p, first_tile + slot, true);
        tile to = locate_tile(&p, first_tile + slot, false);
        global cell *spectra = work + slot * g.work_planes * g.plane_cells;
        if (stage == DEPTH || stage == DEPTH_OTF) {
            long chunks = g.bands * g.band_cells / CHUNK;
            long at = chunks * part / parts * CHUNK, end = chunks * (part + 1) / parts * CHUNK;
            global voxels *taps = (global voxels *)otf;
            held_planes before = {from.z.begin, from.z.end, 0}, after = {to.z.begin, to.z.end, 0};
            if (stage == DEPTH && p.correlate) after.slots = slots;
            else if (stage == DEPTH) before.slots = slots;
            if (terms == TRANSFORMED)
                transform_depth(&g, &t.depth, before, after, at, end, spectra, otf, scratch,
                                stage == DEPTH ? THERE_AND_BACK : FORWARD, by.imaginary_sign);
            else if (stage == DEPTH)
                sum_depth(&g, before, after, p.correlate, choice.taps, terms, at, end, spectra,
                          taps, scratch);
            else store_terms(&g, choice.taps, terms, at, end, spectra, taps);
            continue;
        }
        bool loads = stage == LOAD || stage == LOAD_KERNEL || stage == WHOLE;
        window planes = loads ? from.z : to.z;
        long z = planes.begin + part;
        if (z >= planes.end) continue;
        if (stage == LOAD_KERNEL) {
            long size = p.y.source_length * p.x.source_length;
            if (!is_symmetric(source + z * size, size)) atomic_xchg(&count->is_asymmetric, 1);
        }

        global cell *plane = spectra + part * g.plane_cells;
        if (stage == WHOLE) plane = scratch + g.band_cells;
        if (loads) load_plane(&g, &t, &p, &from, z, source, gain, plane);
        direction way = stage == WHOLE ? THERE_AND_BACK : loads ? FORWARD : INVERSE;
        sweep_bands(&g, &t, plane, scratch, way, by);
        if (way == FORWARD) continue;
        float partial_sum = finish_plane(&g, &t, &p, &to, z, plane, result, stage == TURN,
                                   &count->is_spoilt FORMULA_ARGUMENTS);
        if (partial_sums) partial_sums[first_tile * parts + job] = partial_sum;
        if (stage == TURN) sweep_bands(&g, &t, plane, scratch, FORWARD, by);
    }

    mem_fence(CLK_GLOBAL_MEM_FENCE);
    if (atomic_inc(&count->left) == get_num_groups(0) - 1) {
        if (finished_frames && atomic_xchg(&count->is_spoilt, 0))
            for (long frame = 0; frame < finished_frames; frame++)
                spread_non_finite(&p, frame, result);
        if (stage == DEPTH_OTF) {
            atomic_xchg(&count->terms, terms);
            atomic_xchg(&count->is_asymmetric, 0);
        }
        atomic_xchg(&count->arrived, 0);
        atomic_xchg(&count->drawn, 0);
        atomic_xchg(&count->left, 0);
    }
}
