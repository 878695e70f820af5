// The penalty (sum of w1 (Bv)² + w2 (B²v)²) / 2, its gradient, and the choice of its weights.
//
// B = I - G keeps what the smoothing G takes away. Along each axis G has three taps, `reach` apart.
// Rows and planes repeat beyond the box's edges. Along x there are zeros beyond them, and the
// weights are zero as far as that would show.

// The rows of a work-group, which share what they read; as in penalty.py.
#define STRIP 4
// In octaves; as in evidence.py.
#define LOWEST_ENERGY -18.0f
#define ENERGY_STEP 1.5f
#define ENERGIES 21
#define RATIO_STEP 0.375f
#define RATIOS 33

// The penalty acts on a box of `size` in the estimate, whose arrays it indexes by the last three.
// The weights are chosen on a coarse grid, with one row for each `block` of planes and rows.
typedef struct {
    triple size, reach, block, coarse;
    // The rows by which G's taps, and the blocks, move along with each plane.
    long lean;
    long origin, plane, pitch;
} lattice;

INLINE long row_start(lattice grid, long z, long y) {
    return grid.origin + z * grid.plane + y * grid.pitch;
}

// The side taps of G.
typedef struct {
    float z, y, x;
} taps;

INLINE voxels read_at(global const float *array, long index) {
    return read_voxels(array, (place){index, 0, 0, LANES});
}

INLINE voxels mixed(voxels before, voxels centre, voxels after, float side) {
    return side * (before + after) + (1 - 2 * side) * centre;
}

// A strip's rows in local memory have this many more values at each end: the farthest reach.
#define RIM 8
#define PITCH (SEGMENT + 2 * RIM + 16)

// Voxels of a row in local memory, at any alignment.
typedef struct __attribute__((packed, aligned(4))) {
    voxels vector;
} in_row;
#define AT(values) ((local in_row *)(values))->vector

// Its rows are `reach.y` apart. `start` is the index of the first, and some may lie past the edge.
typedef struct {
    segment part;
    long start, step;
    int rows;
} strip;

// Writes G along z and y of a work-group's strip to `smoothed`. Groups go through all planes before
// the next strip, so that they find their neighbours along z in the cache.
INLINE strip smooth_strip(lattice grid, taps side, uint first_strip, global const float *source,
                          local float *smoothed) {
    triple size = grid.size, reach = grid.reach;
    segment part = own_segment(size.x);
    uint span = STRIP * reach.y;
    uint number = first_strip + (uint)part.row / (uint)size.z, z = (uint)part.row % (uint)size.z;
    long first = number / (uint)reach.y * span + number % (uint)reach.y, plane = grid.plane;
    long up = nearest_inside(z - reach.z, size.z) - z, down = nearest_inside(z + reach.z, size.z) - z;
    source += GUARD + row_start(grid, z, 0) + part.first - RIM;
    long length = part.end - part.first + 2 * RIM;

#define ROW(n, dz) (source + (dz) * plane + i + \
    nearest_inside(first + (n) * reach.y + (dz) * grid.lean, size.y) * grid.pitch)
#define IN_ROW (LANE_NUMBERS + (uint)(part.first - RIM + i) < (uint)size.x)
#define ALONG_Z(n) \
    mixed(read_at(ROW(n, up), 0), read_at(ROW(n, 0), 0), read_at(ROW(n, down), 0), side.z)
#define ALONG_Y(n) \
    PREFETCH(ROW(n + 1, down + 1)); \
    after = ALONG_Z(n + 1); \
    AT(smoothed + n * PITCH + i) = IN_ROW ? mixed(before, centre, after, side.y) : (voxels)(0); \
    before = centre, centre = after;
    for (long i = get_local_id(0) * LANES; i < length; i += GROUP * LANES) {
        voxels before = ALONG_Z(-1), centre = ALONG_Z(0), after;
        ALONG_Y(0) ALONG_Y(1) ALONG_Y(2) ALONG_Y(3)
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    int rows = lesser((size.y - first + reach.y - 1) / reach.y, STRIP);
    return (strip){part, row_start(grid, z, first), reach.y * grid.pitch, rows};
}

// Runs a statement for each place `at` of a group's strip, with the source's `value` and its G.
#define FOR_EACH_SMOOTHED(statement) \
    local float partly[STRIP * PITCH] __attribute__((aligned(64))); \
    const strip own_strip = smooth_strip(grid, side, first_strip, source, partly); \
    const segment part = own_strip.part; \
    for (int n = 0; n < own_strip.rows; n++) { \
        long x = part.first + get_local_id(0) * LANES; \
        for (; x + LANES <= part.end; x += GROUP * LANES) ALONG_X(LANES, statement) \
        if (LANES > 1 && x < part.end) ALONG_X(part.end - x, statement) \
    }
#define ALONG_X(lanes_inside, statement) { \
        place at = {own_strip.start + n * own_strip.step + x, 0, 0, lanes_inside}; \
        local float *centre = partly + n * PITCH + RIM + (x - part.first); \
        voxels value = read_at(source, GUARD + at.index), smoothed = \
            mixed(AT(centre - grid.reach.x), AT(centre), AT(centre + grid.reach.x), side.x); \
        statement; \
    }

// target = outer B source + own target, where the factors are the weights at those offsets in
// `roots`. A negative offset stands for one and for zero.
kernel void high_pass(lattice grid, taps side, uint first_strip, global const float *source,
                      global float *target, global const short *roots, long outer, long own) {
    const long plane = grid.plane;
    FOR_EACH_SMOOTHED(
        value -= smoothed;
        PREFETCH(target + GUARD + at.index + plane);
        PREFETCH(roots + greater(outer, own) + (outer == own ? 0 : at.index + plane));
        if (outer >= 0) value *= read_weight(roots + outer, at);
        if (own >= 0) value += read_weight(roots + own, at) * read_voxels(target + GUARD, at);
        write_voxels(target + GUARD, at, value))
}

// Zero in the columns where the stencil of B² reaches beyond the row.
INLINE voxels away_from_ends(lattice grid, long x, voxels value) {
    long begin = 2 * grid.reach.x - x, end = grid.size.x - 2 * grid.reach.x - x;
    if (begin <= 0 && end >= LANES) return value;
    lanes kept = {value};
    for (int lane = 0; lane < LANES; lane++)
        if (lane < begin || lane >= end) kept.lane[lane] = 0;
    return kept.vector;
}

// The least that keeps the steps stable with momentum, for `source` = w1 + w2. A voxel with small
// weights is still pulled by its neighbours' large ones. Zero marks the outside of the box, and
// with it the columns without weights, which nothing else would hold.
kernel void find_stiffness(lattice grid, taps side, uint first_strip, global const float *source,
                           global short *stiffness) {
    FOR_EACH_SMOOTHED(
        voxels root = square_root(0.95f * (value > smoothed ? value : smoothed));
        root = at_least(root * (1 / ROOT_STEP), 1);
        write_shorts(stiffness, at, grid.size.x < grid.pitch ? away_from_ends(grid, x, root) : root))
}

INLINE long count_of(triple size) { return size.z * size.y * size.x; }

// The mean squares of Bv and B²v in each block.
kernel void block_energies(lattice grid, global const float *first, global const float *second,
                           global float *energies) {
    segment part = own_segment(grid.size.x);
    long z0 = part.row / grid.coarse.y * grid.block.z, y0 = part.row % grid.coarse.y * grid.block.y;
    long z1 = lesser(z0 + grid.block.z, grid.size.z), y1 = lesser(y0 + grid.block.y, grid.size.y);
    float share = 1.0f / ((z1 - z0) * (y1 - y0));
    FOR_EACH_VOXELS(x, part) {
        voxels e1 = 0, e2 = 0;
        for (long z = z0; z < z1; z++) {
            for (long y = y0; y < y1; y++) {
                long row = nearest_inside(y + (z - z0) * grid.lean, grid.size.y);
                long index = GUARD + row_start(grid, z, row) + x;
                PREFETCH(first + index + grid.block.y * grid.pitch);
                PREFETCH(second + index + grid.block.y * grid.pitch);
                voxels a1 = read_at(first, index), a2 = read_at(second, index);
                e1 += a1 * a1, e2 += a2 * a2;
            }
        }
        place at = place_in(part, GUARD + part.row * grid.size.x, x, 0);
        write_voxels(energies, at, away_from_ends(grid, x, share * e1));
        write_voxels(energies + count_of(grid.coarse), at, away_from_ends(grid, x, share * e2));
    }
}

// To within 2e-4, from the bits. PoCL's own takes longer than all the rest.
INLINE voxels octaves(voxels value) {
    voxel_bits bits = as_voxel_bits(value);
    voxels exponent = as_voxels((bits >> 23) | 0x4b000000u) - (0x1p23f + 127);
    voxels m = as_voxels((bits & 0x007fffffu) | 0x3f800000u) - 1;
    return exponent + m * (1.4385454f + m * (-0.6780815f + m * (0.3236304f - 0.0842851f * m)));
}

// Writes the mean over three coarse planes and three coarse rows, for the columns that a segment's
// windows cover.
INLINE void smooth_energies(lattice grid, segment part, global const float *energies,
                            local float *line) {
    long z = part.row / grid.coarse.y, y = part.row % grid.coarse.y;
    long lean = grid.lean * grid.block.z / grid.block.y;
    long up = nearest_inside(z - 1, grid.coarse.z) - z, down = nearest_inside(z + 1, grid.coarse.z) - z;
    energies += GUARD + part.first - 2 * RIM;
#define COARSE(dz, dy) read_at(energies, i + grid.size.x * \
    ((z + (dz)) * grid.coarse.y + nearest_inside(y + (dz) * lean + (dy), grid.coarse.y)))
#define ACROSS_ROWS(dz) mixed(COARSE(dz, -1), COARSE(dz, 0), COARSE(dz, 1), 0.25f)
    for (long i = get_local_id(0) * LANES; i < part.end - part.first + 4 * RIM; i += GROUP * LANES)
        AT(line + i) = mixed(ACROSS_ROWS(up), ACROSS_ROWS(0), ACROSS_ROWS(down), 0.25f);
}

// The mean over five columns.
INLINE voxels windowed(local float *centre, long spacing) {
    return 0.2f * (AT(centre - 2 * spacing) + AT(centre - spacing) + AT(centre) +
                   AT(centre + spacing) + AT(centre + 2 * spacing));
}

// Both roots, in two neighbouring columns of the table.
typedef struct __attribute__((packed, aligned(8))) {
    float4 roots;
} in_table;

// Looks up the roots of w1 and w2 for the local energies, which `photons` takes to photons.
kernel void look_up_weights(lattice grid, float photons, global const float2 *table,
                            global const float *energies, global short *coarse_roots) {
    local float lines[2][SEGMENT + 4 * RIM + 32] __attribute__((aligned(64)));
    segment part = own_segment(grid.size.x);
    const long count = count_of(grid.coarse);
    smooth_energies(grid, part, energies, lines[0]);
    smooth_energies(grid, part, energies + count, lines[1]);
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_EACH_VOXELS(x, part) {
        long in_line = 2 * RIM + x - part.first;
        voxels e1 = octaves(photons * windowed(lines[0] + in_line, grid.reach.x) + 1e-30f);
        voxels e2 = octaves(photons * windowed(lines[1] + in_line, grid.reach.x) + 1e-30f);
        voxels i = at_least((e1 - LOWEST_ENERGY) * (1 / ENERGY_STEP), 0);
        voxels j = at_least((e1 - e2) * (1 / RATIO_STEP), 0);
        lanes rows = {-at_least(-i, 1.001f - ENERGIES)}, columns = {-at_least(-j, 1.001f - RATIOS)};
        lanes first, second;
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) {
            int row = rows.lane[lane], column = columns.lane[lane];
            float down = rows.lane[lane] - row, right = columns.lane[lane] - column;
            global const float2 *at = table + row * RATIOS + column;
            float4 upper = ((global const in_table *)at)->roots;
            float4 both = upper + down * (((global const in_table *)(at + RATIOS))->roots - upper);
            float2 roots = both.lo + right * (both.hi - both.lo);
            first.lane[lane] = roots.x, second.lane[lane] = roots.y;
        }
        place at = place_in(part, part.row * grid.size.x, x, 0);
        write_shorts(coarse_roots, at, first.vector * (1 / ROOT_STEP));
        write_shorts(coarse_roots + count, at, second.vector * (1 / ROOT_STEP));
    }
}

// The two coarse positions around a fine one, and the share of the second.
typedef struct {
    long first, second;
    float share;
} neighbours;

INLINE neighbours neighbours_of(long position, long block, long count) {
    int doubled = 2 * position + 1 + block, second = doubled / (int)(2 * block);
    return (neighbours){greater(second - 1, 0), lesser(second, count - 1),
                        (float)(doubled - second * 2 * block) / (2 * block)};
}

INLINE voxels interpolated(lattice grid, global const short *coarse, neighbours z,
                           const neighbours *y, place at) {
#define CORNER(plane, row) read_shorts(coarse + (z.plane * grid.coarse.y + row) * grid.size.x, at)
#define IN(plane, y) ((1 - y.share) * CORNER(plane, y.first) + y.share * CORNER(plane, y.second))
    return (1 - z.share) * IN(first, y[0]) + z.share * IN(second, y[1]);
}

// Fills in the weights, and their sums. Where little of a voxel's light is seen, it is
// smooth for want of data, and the weights would only hold it back. `best_seen` is the largest W.
// Those of w2 lie `apart` from those of w1.
kernel void spread_weights(lattice grid, float best_seen, long apart,
                           global const float *inverse_weights, global const short *coarse_roots,
                           global short *roots, global float *sums) {
    segment part = own_segment(grid.size.x);
    neighbours z = neighbours_of(part.row / grid.size.y, grid.block.z, grid.coarse.z);
#define ROWS_IN(plane) neighbours_of(nearest_inside(part.row % grid.size.y + grid.lean * \
    (z.plane * grid.block.z - part.row / grid.size.y), grid.size.y), grid.block.y, grid.coarse.y)
    const neighbours y[2] = {ROWS_IN(first), ROWS_IN(second)};
    const long start = row_start(grid, part.row / grid.size.y, part.row % grid.size.y);
    FOR_EACH_VOXELS(x, part) {
        place in_row = place_in(part, 0, x, 0), at = place_in(part, start, x, 0);
        long ahead = at.index + 2 * grid.pitch;
        PREFETCH(inverse_weights + ahead); PREFETCH(sums + ahead);
        PREFETCH(roots + ahead); PREFETCH(roots + apart + ahead);
        voxels inverse_weight = read_voxels(inverse_weights, at);
        inverse_weight = inverse_weight < 0 ? -inverse_weight : inverse_weight;
        voxels trust = 1 / square_root(at_least(best_seen / 20 * inverse_weight, 1));
        trust = away_from_ends(grid, x, trust);
        voxels first = trust * interpolated(grid, coarse_roots, z, y, in_row);
        voxels second =
            trust * interpolated(grid, coarse_roots + count_of(grid.coarse), z, y, in_row);
        write_shorts(roots, at, first);
        write_shorts(roots + apart, at, second);
        write_voxels(sums + GUARD, at, ROOT_STEP * ROOT_STEP * (first * first + second * second));
    }
}
