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
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address), 0, LOCALITY)
#else
#define PREFETCH(address)
#endif

#ifndef __has_builtin
#define __has_builtin(name) 0
#endif

// PoCL often leaves built-in functions as calls, even min and vload8. Hot code avoids them.
INLINE long lesser(long a, long b) { return a < b ? a : b; }
INLINE long greater(long a, long b) { return a > b ? a : b; }
INLINE long nearest_inside(long index, long length) { return greater(lesser(index, length - 1), 0); }

// Where some voxels lie. Only lanes `begin` to `end` are inside the array. If known, those
// `ahead` further on are needed soon.
typedef struct {
    long index;
    long frame;
    int begin, end;
    long ahead;
} place;

#if LANES > 1

// The name of a type or a conversion for LANES values, such as float8.
#define JOINED(name, number) name##number
#define WITH_NUMBER(name, number) JOINED(name, number)
#define WIDE(name) WITH_NUMBER(name, LANES)

typedef WIDE(float) voxels;
typedef WIDE(uint) voxel_bits;
#define as_voxels WIDE(as_float)
#define as_voxel_bits WIDE(as_uint)
#if LANES == 8
#define LANE_NUMBERS (uint8)(0, 1, 2, 3, 4, 5, 6, 7)
#else
#define LANE_NUMBERS (uint16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
#endif

typedef struct __attribute__((packed)) {
    voxels vector;
} unaligned_floats;

typedef struct __attribute__((packed)) {
    WIDE(short) vector;
} unaligned_shorts;

typedef union {
    voxels vector;
    float lane[LANES];
    float4 quad[LANES / 4];
} lanes;

INLINE bool is_whole(place at) { return at.begin == 0 && at.end == LANES; }

INLINE voxels read_whole(global const float *values) {
    return ((global const unaligned_floats *)values)->vector;
}

INLINE WIDE(int) are_inside(place at) {
    return LANE_NUMBERS - (uint)at.begin < (uint)(at.end - at.begin);
}

// The ends of rows. x86 has instructions for them, which touch no other memory.
#define RAW(type, address) ((type *)(size_t)(address))
#if LANES == 16 && defined(__AVX512BW__) && defined(__AVX512VL__) && \
    __has_builtin(__builtin_ia32_loadups512_mask) && __has_builtin(__builtin_ia32_loaddquhi256_mask)
#define MASK ((1 << at.end) - (1 << at.begin))
#define READ_FLOATS __builtin_ia32_loadups512_mask(RAW(float, array), (voxels)(0), MASK)
#define WRITE_FLOATS __builtin_ia32_storeups512_mask(RAW(float, array), value, MASK)
#define READ_SHORTS __builtin_ia32_loaddquhi256_mask(RAW(short16, array), (short16)(0), MASK)
#define WRITE_SHORTS __builtin_ia32_storedquhi256_mask(RAW(short16, array), shorts, MASK)
#elif LANES == 8 && defined(__AVX__) && __has_builtin(__builtin_ia32_maskloadps256)
#define READ_FLOATS __builtin_ia32_maskloadps256(RAW(voxels, array), are_inside(at))
#define WRITE_FLOATS __builtin_ia32_maskstoreps256(RAW(voxels, array), are_inside(at), value)
#endif

INLINE voxels read_voxels(global const float *array, place at) {
    array += at.index;
    if (is_whole(at)) return read_whole(array);
#ifdef READ_FLOATS
    return READ_FLOATS;
#else
    lanes values = {0};
    for (int i = at.begin; i < at.end; i++) values.lane[i] = array[i];
    return values.vector;
#endif
}

INLINE void write_voxels(global float *array, place at, voxels value) {
    array += at.index;
    if (is_whole(at)) {
        ((global unaligned_floats *)array)->vector = value;
        return;
    }
#ifdef WRITE_FLOATS
    WRITE_FLOATS;
#else
    lanes values = {value};
    for (int i = at.begin; i < at.end; i++) array[i] = values.lane[i];
#endif
}

INLINE voxels read_shorts(global const short *array, place at) {
    array += at.index;
    if (is_whole(at)) return WIDE(convert_float)(((global const unaligned_shorts *)array)->vector);
#ifdef READ_SHORTS
    return convert_float16(as_short16(READ_SHORTS));
#else
    lanes values = {0};
    for (int i = at.begin; i < at.end; i++) values.lane[i] = array[i];
    return values.vector;
#endif
}

INLINE void write_shorts(global short *array, place at, voxels value) {
    array += at.index;
    value += value < 0 ? (voxels)(-0.5f) : (voxels)(0.5f);
    WIDE(short) shorts = WIDE(convert_short)(value);
    if (is_whole(at)) {
        ((global unaligned_shorts *)array)->vector = shorts;
        return;
    }
#ifdef WRITE_SHORTS
    WRITE_SHORTS;
#else
    lanes values = {value};
    for (int i = at.begin; i < at.end; i++) array[i] = (short)values.lane[i];
#endif
}

// The voxels from column `x` on, with the row's end values repeated beyond it.
INLINE voxels read_clamped(global const float *row, long x, long width) {
    if (x >= 0 && x + LANES <= width) return read_whole(row + x);
    lanes values;
    for (int i = 0; i < LANES; i++) values.lane[i] = row[nearest_inside(x + i, width)];
    return values.vector;
}

INLINE float sum_of_lanes(voxels value) {
    lanes all = {value};
    float4 sum = all.quad[0];
    for (int i = 1; i < LANES / 4; i++) sum += all.quad[i];
    return (sum.x + sum.z) + (sum.y + sum.w);
}

INLINE float largest_lane(voxels value) {
    lanes all = {value};
    float4 most = all.quad[0];
    for (int i = 1; i < LANES / 4; i++) most = fmax(most, all.quad[i]);
    return fmax(fmax(most.x, most.z), fmax(most.y, most.w));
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
INLINE voxels absolute(voxels value) { return as_voxels(as_voxel_bits(value) & 0x7fffffffu); }

// The built-in would be a call, for which all vectors leave their registers.
#if LANES == 16 && defined(__AVX512F__) && __has_builtin(__builtin_ia32_sqrtps512)
#define square_root(value) __builtin_ia32_sqrtps512(value, 4)
#elif LANES == 8 && defined(__AVX__) && __has_builtin(__builtin_ia32_sqrtps256)
#define square_root __builtin_ia32_sqrtps256
#else
#define square_root sqrt
#endif

// For a formula's large arrays. A CPU visits their rows in an order that it cannot foresee.
INLINE voxels read_ahead(global const float *array, place at) {
    PREFETCH(array + at.index + at.ahead);
    return read_voxels(array, at);
}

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
