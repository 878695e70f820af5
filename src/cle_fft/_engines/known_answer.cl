// A signal whose spectrum is known in closed form: an impulse plus a wave.
//
// Each carries half the energy, and each is spread evenly in the domain where the other is a spike,
// so both directions are tested on dense input and dense output. All of it stays on the device.

typedef struct {
    long depth, height, width, row_floats, is_real;
} layout;

// Single precision is enough to tell a wrong transform from a right one.
#if IS_DOUBLE
typedef double2 pair;
#define AS_PAIR convert_double2
#define ERROR_PAIR(squares) as_double2((float4)(squares, squares))
#else
typedef float2 pair;
#define AS_PAIR
#define ERROR_PAIR
#endif

// Arbitrary positions, off every symmetry that a short axis allows.
INLINE long3 impulse_position(long3 size) { return size * (long3)(38, 71, 23) / 101; }
INLINE long3 wave_frequency(long3 size) { return size * (long3)(59, 17, 31) / 101; }

// exp(2 pi i a.b / size), exact however long the axes are.
INLINE float2 phasor(long3 a, long3 b, long3 size) {
    float3 turns = convert_float3(a * b % size) / convert_float3(size);
    float half_turns = 2 * (turns.x + turns.y + turns.z);
    return (float2)(cospi(half_turns), sinpi(half_turns));
}

INLINE float2 signal_at(long3 at, long3 size, float root_of_count) {
    float2 impulse = (float2)(all(at == impulse_position(size)) ? root_of_count : 0, 0);
    return impulse + phasor(at, wave_frequency(size), size);
}

// Divided by the root of the element count, which keeps both domains at one scale.
INLINE float2 spectrum_at(long3 at, long3 size, float root_of_count, bool is_real) {
    long3 wave = wave_frequency(size);
    float spike = all(at == wave) ? 1 : 0;
    if (is_real) spike = (spike + (all(at == (size - wave) % size) ? 1 : 0)) / 2;
    float2 impulse = phasor(at, impulse_position(size), size) * (float2)(1, -1);
    return impulse + (float2)(spike * root_of_count, 0);
}

// The pair of floats at position `x` of a row. Frames differ, so that mixing them shows.
INLINE float2 known_pair(layout grid, long row, long x, bool in_spectrum) {
    long3 size = (long3)(grid.depth, grid.height, grid.width);
    long3 at = (long3)(row / grid.height % grid.depth, row % grid.height, x);
    float gain = 1 + 0.125f * (row / (grid.height * grid.depth) % 5);
    float root_of_count = sqrt((float)(size.x * size.y * size.z));
    if (in_spectrum) return gain * spectrum_at(at, size, root_of_count, grid.is_real);
    if (!grid.is_real) return gain * signal_at(at, size, root_of_count);
    at.z = 2 * x;
    return gain * (float2)(signal_at(at, size, root_of_count).x,
                           signal_at(at + (long3)(0, 0, 1), size, root_of_count).x);
}

kernel void write_question(layout grid, int inverse, global pair *pairs) {
    segment part = own_segment(grid.row_floats / 2);
    pairs += part.row * (grid.row_floats / 2);
    FOR_EACH_COLUMN(x, part) pairs[x] = AS_PAIR(known_pair(grid, part.row, x, inverse));
}

// Leaves float32 values in the buffer, whatever it held.
kernel void square_errors(layout grid, int inverse, global pair *pairs) {
    segment part = own_segment(grid.row_floats / 2);
    pairs += part.row * (grid.row_floats / 2);
    float root_of_count = sqrt((float)(grid.depth * grid.height * grid.width));
    FOR_EACH_COLUMN(x, part) {
        float2 error = convert_float2(pairs[x]) / root_of_count;
        error -= known_pair(grid, part.row, x, !inverse);
        bool is_spare_room = inverse && grid.is_real && 2 * x >= grid.width;
        error = is_spare_room ? (float2)(0) : error * error;
        pairs[x] = ERROR_PAIR(error);
    }
}
