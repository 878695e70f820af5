// The passes that a work-group makes over its block; planner.py has the terms.
//
// The first pass reads global memory and the last one writes it. The others stay in local memory.

// `radices` holds four bits for each pass, first pass lowest.
typedef struct {
    long length, lines, passes, radices, first_twiddle;
} piece;

// A unit is what no block reaches beyond: a frame for the stages along z, and otherwise a plane.
typedef struct {
    piece across, down;
    long columns, stride, unit_cells, frame_cells, grid_width, has_windows;
} stage;

// A large job gets kernels of its own, in which the passes are written out and every size, radix
// and divisor is a constant. Small jobs share kernels that take the stage as an argument.
#ifdef FIXED_STAGE
#define STAGE(given) (stage)FIXED_STAGE
// Compilers give up on unrolling these loops, whose bodies shrink only afterwards.
#define STEP(number, count, statement) \
    if (number <= 2 * FIXED_PASSES && number < count) { \
        const int step = number; \
        statement; \
        END_OF_STEP; \
    }
#define SIX_STEPS(n, count, body) \
    STEP(n, count, body) STEP(n + 1, count, body) STEP(n + 2, count, body) \
    STEP(n + 3, count, body) STEP(n + 4, count, body) STEP(n + 5, count, body)
// A block has at most 8 passes.
#define FOR_EACH_STEP(count, statement) \
    SIX_STEPS(0, count, statement) SIX_STEPS(6, count, statement) SIX_STEPS(12, count, statement)
#else
#define STAGE(given) given
#define FOR_EACH_STEP(count, statement) \
    _Pragma("unroll 1") for (int step = 0; step < count; step++) { statement; END_OF_STEP; }
#endif

// Global memory too, since the last pass overwrites what other items read in the first.
#define END_OF_STEP barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

#define KERNEL __attribute__((reqd_work_group_size(GROUP, 1, 1))) kernel

typedef struct {
    long first, count;
} window;

// What varies between the launches of a stage: which units of each frame it covers, and which
// cells hold data before it and are wanted after it. The others are neither read nor written.
typedef struct {
    long first_group;
    window units, held, wanted;
} coverage;

typedef struct {
    uint frame, unit, origin, columns, across_line, down_line;
    coverage covers;
    global float2 *work;
    global const float2 *twiddles, *response;
    float imaginary_sign;
    local float2 *cells;
} block;

INLINE block own_block(stage s, coverage covers, global float2 *work,
                       global const float2 *twiddles, local float2 *cells) {
    uint chunks = ((uint)s.stride - 1) / (uint)s.columns + 1;
    uint line_cells = s.down.length * s.stride, lines = (uint)s.unit_cells / line_cells;
    uint number = covers.first_group + get_group_id(0);
    uint chunk = number % chunks, line = number / chunks % lines;
    uint units = covers.units.count, frame = number / chunks / lines / units;
    uint unit = covers.units.first + number / chunks / lines % units;
    uint column = chunk * (uint)s.columns;
    return (block){frame, unit, line * line_cells + column,
                   min((uint)s.columns, (uint)s.stride - column),
                   chunk % (uint)s.across.lines, line % (uint)s.down.lines, covers,
                   work + frame * s.frame_cells + unit * s.unit_cells, twiddles, 0, 1, cells};
}

// A gap after every 16 cells keeps strides of 4, 8 and 16 off the same banks.
INLINE uint skewed(uint index) { return index + (index >> 4); }
INLINE cell cell_of(float2 pair) { return (cell){pair.x, pair.y}; }
INLINE bool is_in(stage s, window cells, uint index) {
    return !s.has_windows || index - (uint)cells.first < (uint)cells.count;
}

// A butterfly's cells are `span` apart in the block, and `step` apart in the grid.
typedef struct {
    direction way;
    bool is_first, is_last;
    uint span, step, blocks;
    global const float2 *twiddles;
} pass;

INLINE cell read_cell(stage s, block b, pass p, uint in_block, uint in_unit) {
    if (!p.is_first) return cell_of(b.cells[skewed(in_block)]);
    return is_in(s, b.covers.held, in_unit) ? cell_of(b.work[in_unit]) : (cell){0, 0};
}

INLINE void write_cell(stage s, block b, pass p, uint in_block, uint in_unit, cell value) {
    if (!p.is_last) b.cells[skewed(in_block)] = (float2)(value.re, value.im);
    else if (is_in(s, b.covers.wanted, in_unit)) b.work[in_unit] = (float2)(value.re, value.im);
}

INLINE void butterfly(stage s, block b, pass p, uint number, const int radix) {
    uint split = number / p.span, in_block = number + split * (radix - 1) * p.span;
    uint row = in_block / (uint)s.columns, column = in_block - row * (uint)s.columns;
    if (column >= b.columns) return;
    uint in_unit = b.origin + row * (uint)s.stride + column;
    global const float2 *powers = p.twiddles + split % p.blocks * (radix - 1);
    cell v[LARGEST_RADIX];
    UNROLLED(radix, v[j] = read_cell(s, b, p, in_block + j * p.span, in_unit + j * p.step))
    if (p.way != INVERSE) {
        UNROLLED(radix, if (j) v[j] = times(v[j], cell_of(powers[j - 1])))
        dft(v, radix);
    }
    if (p.way == THERE_AND_BACK) {
        UNROLLED(radix, float2 factor = b.response[in_unit + j * p.step];
                 v[j] = times(v[j], (cell){factor.x, b.imaginary_sign * factor.y}))
    }
    if (p.way != FORWARD) {
        UNROLLED(radix, v[j] = swapped(v[j]))
        dft(v, radix);
        UNROLLED(radix, v[j] = swapped(j ? times(v[j], cell_of(powers[j - 1])) : v[j]))
    }
    UNROLLED(radix, write_cell(s, b, p, in_block + j * p.span, in_unit + j * p.step, v[j]))
}

INLINE int count_passes(stage s) { return s.across.passes + s.down.passes; }

// Passes are numbered in the forward order: across, then down.
INLINE void make_pass(stage s, block b, int number, direction way, bool is_first, bool is_last) {
    bool is_down = number >= s.across.passes;
    uint radices = is_down ? s.down.radices : s.across.radices, blocks = 1;
    for (int earlier = is_down ? s.across.passes : 0; earlier < number; earlier++) {
        blocks *= radices & 15;
        radices >>= 4;
    }
    uint radix = radices & 15;
    uint span = (uint)(is_down ? s.down.length : s.across.length) / blocks / radix;
    long first_twiddle =
        is_down ? s.down.first_twiddle + blocks * (s.down.lines + b.down_line * (radix - 1))
                : s.across.first_twiddle + blocks * (s.across.lines + b.across_line * (radix - 1));
    pass p = {way, is_first, is_last, is_down ? span * (uint)s.columns : span,
              is_down ? span * (uint)s.stride : span, blocks, b.twiddles + first_twiddle - 1};
    uint butterflies = (uint)(s.down.length * s.columns) / radix;
    for (uint n = get_local_id(0); n < butterflies; n += GROUP) {
        switch (radix) {
            RADIX_CASE(1, butterfly(s, b, p, n, r)) RADIX_CASE(2, butterfly(s, b, p, n, r))
            RADIX_CASE(3, butterfly(s, b, p, n, r)) RADIX_CASE(4, butterfly(s, b, p, n, r))
            RADIX_CASE(5, butterfly(s, b, p, n, r)) RADIX_CASE(6, butterfly(s, b, p, n, r))
            RADIX_CASE(7, butterfly(s, b, p, n, r)) RADIX_CASE(8, butterfly(s, b, p, n, r))
        }
    }
}

#define STAGE_PARAMETERS \
    stage given, coverage covers, global float2 *work, global const float2 *twiddles, \
    local float2 *cells
#define OWN_BLOCK own_block(STAGE(given), covers, work, twiddles, cells)
