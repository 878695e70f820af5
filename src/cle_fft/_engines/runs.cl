// See runs.py. Stored plane n lies at `first` + n, and its run begins at `starts[n]`.
//
// Row 0 takes the planes before the middle, and row 1 the rest. Spreading goes from the outside in,
// and summing from the inside out, so neither overwrites a plane that it still needs.

typedef struct {
    long plane_size, count, middle, first;
} run_layout;

INLINE void move_runs(run_layout runs, global const int *starts, global float *work,
                      const bool spreads) {
    segment part = own_segment(runs.plane_size);
    long own = part.row ? runs.count - runs.middle : runs.middle;
#define IN_PLANE(z) place_in(part, (z) * runs.plane_size, x, 0)
    for (long i = 0; i < own; i++) {
        long from_outside = spreads ? i : own - 1 - i;
        long n = part.row ? runs.count - 1 - from_outside : from_outside;
        long stored = runs.first + n, begin = starts[n], end = starts[n + 1];
        if (begin == stored && end == stored + 1) continue;
        FOR_EACH_VOXELS(x, part) {
            voxels value = spreads ? read_voxels(work, IN_PLANE(stored)) : (voxels)(0);
            for (long z = begin; z < end; z++) {
                if (spreads) write_voxels(work, IN_PLANE(z), value);
                else value += read_voxels(work, IN_PLANE(z));
            }
            if (!spreads) write_voxels(work, IN_PLANE(stored), value);
        }
    }
}

kernel void spread_runs(run_layout runs, global const int *starts, global float *work) {
    move_runs(runs, starts, work, true);
}

kernel void sum_runs(run_layout runs, global const int *starts, global float *work) {
    move_runs(runs, starts, work, false);
}
