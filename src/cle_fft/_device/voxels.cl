// Lets per-voxel code be written once for CPUs and GPUs.
//
// `voxels` is LANES neighbouring values of a row: a vector on a CPU, one float on a GPU.
// A work-group of GROUP items sweeps one segment of a row, at most SEGMENT values long.

#define INLINE static inline __attribute__((always_inline))

// Where some voxels lie. Only lanes `begin` to `end` are inside the array.
typedef struct {
    long index;
    long frame;
    int begin, end;
} place;

#if LANES == 8

typedef float8 voxels;

INLINE bool is_whole(place at) { return at.begin == 0 && at.end == LANES; }

INLINE voxels read_voxels(global const float *array, place at) {
    if (is_whole(at)) return vload8(0, array + at.index);
    float values[LANES] = {0};
    for (int lane = at.begin; lane < at.end; lane++) values[lane] = array[at.index + lane];
    return vload8(0, values);
}

INLINE void write_voxels(global float *array, place at, voxels value) {
    if (is_whole(at)) {
        vstore8(value, 0, array + at.index);
        return;
    }
    float values[LANES];
    vstore8(value, 0, values);
    for (int lane = at.begin; lane < at.end; lane++) array[at.index + lane] = values[lane];
}

INLINE voxels read_shorts(global const short *array, place at) {
    if (is_whole(at)) return convert_float8(vload8(0, array + at.index));
    float values[LANES] = {0};
    for (int lane = at.begin; lane < at.end; lane++) values[lane] = array[at.index + lane];
    return vload8(0, values);
}

INLINE void write_shorts(global short *array, place at, voxels value) {
    short8 rounded = convert_short8(convert_int8(rint(value)));
    if (is_whole(at)) {
        vstore8(rounded, 0, array + at.index);
        return;
    }
    short values[LANES];
    vstore8(rounded, 0, values);
    for (int lane = at.begin; lane < at.end; lane++) array[at.index + lane] = values[lane];
}

// The voxels from column `x` on, with the row's end values repeated beyond it.
INLINE voxels read_clamped(global const float *row, long x, long width) {
    if (x >= 0 && x + LANES <= width) return vload8(0, row + x);
    float values[LANES];
    for (int lane = 0; lane < LANES; lane++) values[lane] = row[clamp(x + lane, 0L, width - 1)];
    return vload8(0, values);
}

INLINE float sum_of_lanes(voxels value) {
    float4 halved = value.lo + value.hi;
    return (halved.x + halved.z) + (halved.y + halved.w);
}

INLINE float largest_lane(voxels value) {
    float4 halved = fmax(value.lo, value.hi);
    return fmax(fmax(halved.x, halved.z), fmax(halved.y, halved.w));
}

#else

typedef float voxels;

INLINE voxels read_voxels(global const float *array, place at) { return array[at.index]; }
INLINE void write_voxels(global float *array, place at, voxels value) { array[at.index] = value; }
INLINE voxels read_shorts(global const short *array, place at) { return array[at.index]; }
INLINE void write_shorts(global short *array, place at, voxels value) {
    array[at.index] = convert_short_rte(value);
}
INLINE voxels read_clamped(global const float *row, long x, long width) {
    return row[clamp(x, 0L, width - 1)];
}
INLINE float sum_of_lanes(voxels value) { return value; }
INLINE float largest_lane(voxels value) { return value; }

#endif

// One instruction on a CPU, where fmax takes several. NaN gives the floor.
INLINE voxels at_least(voxels value, float floor) { return value > floor ? value : (voxels)(floor); }

typedef struct {
    long row, first, end;
} segment;

INLINE segment own_segment(long width) {
    long segments_per_row = (width + SEGMENT - 1) / SEGMENT;
    long row = get_group_id(0) / segments_per_row;
    long first = (get_group_id(0) - row * segments_per_row) * SEGMENT;
    return (segment){row, first, min(first + SEGMENT, width)};
}

#define FOR_EACH_COLUMN(x, part) \
    for (long x = part.first + get_local_id(0); x < part.end; x += GROUP)

#define FOR_EACH_VOXELS(x, part) \
    for (long x = part.first + get_local_id(0) * LANES; x < part.end; x += GROUP * LANES)

// Column `x` of a segment whose row starts at index `row_start`.
INLINE place place_in(segment part, long row_start, long x, long frame) {
    return (place){row_start + x, frame, 0, (int)min(part.end - x, (long)LANES)};
}
