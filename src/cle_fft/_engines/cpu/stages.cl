// The stages of a convolution. They share one kernel so that the transforms compile only once.
//
// `work` holds, for each tile in flight, the spectra of the planes that are not padding.
// `response` is the kernel's spectrum, stored in the order in which it is used.

enum {
    LOAD,            // source -> work
    DEPTH,           // work -> along z, times the response, back along z -> work
    FINISH,          // work -> formula -> result
    TURN,            // work -> formula -> work, and the result if there is one
    WHOLE,           // source -> formula -> result, for a grid one plane deep
    DEPTH_RESPONSE,  // work -> along z -> response
};

// Runs one stage on `tiles` tiles, each split into `parts` planes or bands.
//
// Drivers hand out work-groups in batches, which leaves cores idle. So there are more groups than
// cores: the first to arrive become workers with a scratch area each, and draw parts until none
// is left. The last group to leave resets the counters. If these are a step's last tiles, and one of
// its tiles was spoilt, it also spreads that through the step's `finished_frames`.
kernel void run_stage(int stage, grid g, placement p, long first_tile, int tiles, int parts,
                      long finished_frames, float gain, volatile global int *counters,
                      global const float *twiddles, global const cell *fold, global cell *scratch,
                      global cell *work, global cell *response, global const float *source,
                      global float *result, global float *tallies FORMULA_PARAMETERS) {
    volatile global int *arrived = counters, *drawn = counters + 1, *left = counters + 2;
    volatile global int *spoilt = counters + 3;
    tables t = {twiddles, fold};
    filter by = {response, p.correlate ? -1 : 1};
    int worker = atomic_inc(arrived);
    global cell *plane = scratch + lesser(worker, g.workers) * g.scratch_cells;

    for (int job; worker < g.workers && (job = atomic_inc(drawn)) < tiles * parts;) {
        long slot = job / parts, part = job % parts;
        tile from = locate_tile(&p, first_tile + slot, true);
        tile to = locate_tile(&p, first_tile + slot, false);
        global cell *spectra = work + slot * g.work_planes * g.plane_cells;
        global cell *spectrum = spectra + part * g.plane_cells;
        if (stage == DEPTH || stage == DEPTH_RESPONSE) {
            direction way = stage == DEPTH ? THERE_AND_BACK : FORWARD;
            run_depth(&g, t, from.z, to.z, part, spectra, response, plane, way, by.imaginary_sign);
            continue;
        }
        bool loads = stage == LOAD || stage == WHOLE;
        window z = loads ? from.z : to.z;
        if (z.begin + part >= z.end) continue;

        if (loads) load_plane(&g, &p, &from, z.begin + part, source, gain, plane);
        else inverse_plane(&g, t, plane, spectrum);
        if (stage == WHOLE) convolve_plane(&g, t, plane, by);
        if (stage != LOAD) {
            float first = *(global const float *)plane;
            if (!(first >= -FLT_MAX && first <= FLT_MAX)) atomic_xchg(spoilt, 1);
            float tally = finish_plane(&g, &p, &to, z.begin + part, plane, result, stage == TURN
                                       FORMULA_ARGUMENTS);
            if (tallies) tallies[first_tile * parts + job] = tally;
        }
        if (stage == LOAD || stage == TURN) forward_plane(&g, t, plane, spectrum);
    }

    mem_fence(CLK_GLOBAL_MEM_FENCE);
    if (atomic_inc(left) == get_num_groups(0) - 1) {
        if (finished_frames && atomic_xchg(spoilt, 0))
            for (long frame = 0; frame < finished_frames; frame++)
                spread_non_finite(&p, frame, result);
        atomic_xchg(arrived, 0);
        atomic_xchg(drawn, 0);
        atomic_xchg(left, 0);
    }
}
