// Where source and result lie on the grid; placement.py explains the fields.

enum { BOUNDARY_CONSTANT, BOUNDARY_NEAREST, BOUNDARY_REFLECT, BOUNDARY_WRAP };

typedef struct {
    long source_length, result_length, grid_length;
    long tiles, results_per_tile, source_at_origin, first_result;
} axis_placement;

typedef struct {
    axis_placement z, y, x;
    long boundary, correlate;
} placement;

// The source index whose value stands at `index`, or -1 for a zero.
INLINE long extended_index(long index, long length, long boundary) {
    if (index >= 0 && index < length) return index;
    if (boundary == BOUNDARY_CONSTANT) return -1;
    if (boundary == BOUNDARY_NEAREST) return index < 0 ? 0 : length - 1;
    long period = boundary == BOUNDARY_WRAP ? length : 2 * length;
    long phase = (index % period + period) % period;
    return phase < length ? phase : period - 1 - phase;
}
