// Lets per-voxel code be written once for CPUs and GPUs.
//
// `voxels` is LANES neighbouring values of a row: a vector on a CPU, one float on a GPU.
// A work-group of GROUP items sweeps one segment of a row, at most SEGMENT values long.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#ifdef SIMULATED
#define INLINE static
#else
#define INLINE static inline __attribute__((always_inline))
#endif

#if LANES > 1 && defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address), 0, 2)
#else
#define PREFETCH(address)
#endif

// PoCL often leaves built-in functions as calls, even min and vload8. Hot code avoids them.
INLINE long lesser(long a, long b) { return a < b ? a : b; }
INLINE long greater(long a, long b) { return a > b ? a : b; }
INLINE long nearest_inside(long index, long length) { return greater(lesser(index, length - 1), 0); }

// Where some voxels lie. Only lanes `begin` to `end` are inside the array.
typedef struct {
    long index;
    long frame;
    int begin, end;
} place;

#if LANES == 8

typedef float8 voxels;
typedef uint8 voxel_bits;
#define as_voxels as_float8
#define as_voxel_bits as_uint8
#define LANE_NUMBERS (uint8)(0, 1, 2, 3, 4, 5, 6, 7)

typedef struct __attribute__((packed)) {
    float8 vector;
} unaligned_floats;

typedef struct __attribute__((packed)) {
    short8 vector;
} unaligned_shorts;

typedef union {
    float8 vector;
    float lane[LANES];
} lanes;

INLINE bool is_whole(place at) { return at.begin == 0 && at.end == LANES; }

INLINE voxels read_whole(global const float *values) {
    return ((global const unaligned_floats *)values)->vector;
}

INLINE voxels read_voxels(global const float *array, place at) {
    if (is_whole(at)) return read_whole(array + at.index);
    lanes values = {0};
    for (int i = at.begin; i < at.end; i++) values.lane[i] = array[at.index + i];
    return values.vector;
}

INLINE void write_voxels(global float *array, place at, voxels value) {
    if (is_whole(at)) {
        ((global unaligned_floats *)(array + at.index))->vector = value;
        return;
    }
    lanes values = {value};
    for (int i = at.begin; i < at.end; i++) array[at.index + i] = values.lane[i];
}

INLINE voxels read_shorts(global const short *array, place at) {
    if (is_whole(at))
        return convert_float8(((global const unaligned_shorts *)(array + at.index))->vector);
    lanes values = {0};
    for (int i = at.begin; i < at.end; i++) values.lane[i] = array[at.index + i];
    return values.vector;
}

INLINE void write_shorts(global short *array, place at, voxels value) {
    value += value < 0 ? (voxels)(-0.5f) : (voxels)(0.5f);
    if (is_whole(at)) {
        ((global unaligned_shorts *)(array + at.index))->vector = convert_short8(value);
        return;
    }
    lanes values = {value};
    for (int i = at.begin; i < at.end; i++) array[at.index + i] = (short)values.lane[i];
}

// The voxels from column `x` on, with the row's end values repeated beyond it.
INLINE voxels read_clamped(global const float *row, long x, long width) {
    if (x >= 0 && x + LANES <= width) return read_whole(row + x);
    lanes values;
    for (int i = 0; i < LANES; i++) values.lane[i] = row[nearest_inside(x + i, width)];
    return values.vector;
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
typedef uint voxel_bits;
#define as_voxels as_float
#define as_voxel_bits as_uint
#define LANE_NUMBERS 0u

typedef union {
    float vector, lane[LANES];
} lanes;

INLINE voxels read_voxels(global const float *array, place at) { return array[at.index]; }
INLINE void write_voxels(global float *array, place at, voxels value) { array[at.index] = value; }
INLINE voxels read_shorts(global const short *array, place at) { return array[at.index]; }
INLINE void write_shorts(global short *array, place at, voxels value) {
    array[at.index] = convert_short_rte(value);
}
INLINE voxels read_clamped(global const float *row, long x, long width) {
    return row[nearest_inside(x, width)];
}
INLINE float sum_of_lanes(voxels value) { return value; }
INLINE float largest_lane(voxels value) { return value; }

#endif

// One instruction on a CPU, where fmax takes several. NaN gives the floor.
INLINE voxels at_least(voxels value, float floor) { return value > floor ? value : (voxels)(floor); }

typedef struct {
    long row, first, end;
} segment;

INLINE segment segment_of(long group, long width) {
    long segments_per_row = (width + SEGMENT - 1) / SEGMENT;
    long row = group / segments_per_row, first = (group - row * segments_per_row) * SEGMENT;
    return (segment){row, first, lesser(first + SEGMENT, width)};
}

INLINE segment own_segment(long width) { return segment_of(get_group_id(0), width); }

#define FOR_EACH_COLUMN(x, part) \
    for (long x = part.first + get_local_id(0); x < part.end; x += GROUP)

#define FOR_EACH_VOXELS(x, part) \
    for (long x = part.first + get_local_id(0) * LANES; x < part.end; x += GROUP * LANES)

// Column `x` of a segment whose row starts at index `row_start`.
INLINE place place_in(segment part, long row_start, long x, long frame) {
    return (place){row_start + x, frame, 0, (int)lesser(part.end - x, LANES)};
}
