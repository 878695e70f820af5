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
//
// Steps and butterflies are macros so that the front end drops what a kernel does not use. Mesa
// inlines everything first and simplifies afterwards, which otherwise takes it minutes.
#ifdef FIXED_STAGE
#define STAGE(given) (stage)FIXED_STAGE
#define PASSES FIXED_PASSES
#define RADIX_OF(number) (FIXED_RADICES >> 4 * ((number) & 7) & 15)
#define STEP(number, count, statement) \
    if (number < count) { \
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
#define PASSES (int)(s.across.passes + s.down.passes)
#define RADIX_OF(number) p.radix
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
    global const float2 *twiddles, *otf;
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

// A butterfly's cells are `span` apart in the block, and `step` apart in the grid.
typedef struct {
    direction way;
    bool is_first, is_last;
    uint radix, span, step, blocks, butterflies, block_width, stride;
    uint first_held, more_held, first_wanted, more_wanted;
    global const float2 *twiddles;
} pass;

// Passes are numbered in the forward order: across, then down.
INLINE pass pass_of(const stage *s, const block *b, int number, direction way, bool is_first,
                    bool is_last) {
    bool is_down = number >= s->across.passes;
    uint radices = is_down ? s->down.radices : s->across.radices, blocks = 1;
    for (int earlier = is_down ? s->across.passes : 0; earlier < number; earlier++) {
        blocks *= radices & 15;
        radices >>= 4;
    }
    uint radix = radices & 15, width = s->columns, stride = s->stride;
    uint span = (uint)(is_down ? s->down.length : s->across.length) / blocks / radix;
    uint lines = is_down ? s->down.lines : s->across.lines;
    uint line = is_down ? b->down_line : b->across_line;
    long first_twiddle = is_down ? s->down.first_twiddle : s->across.first_twiddle;
    bool has_windows = s->has_windows;
    return (pass){way, is_first, is_last, radix,
                  is_down ? span * width : span, is_down ? span * stride : span,
                  blocks, (uint)s->down.length * width / radix, width, stride,
                  has_windows ? b->covers.held.first : 0,
                  has_windows ? b->covers.held.count - 1 : UINT_MAX,
                  has_windows ? b->covers.wanted.first : 0,
                  has_windows ? b->covers.wanted.count - 1 : UINT_MAX,
                  b->twiddles + first_twiddle + blocks * (lines + line * (radix - 1)) - 1};
}

INLINE cell read_cell(const block *b, const pass *p, uint in_block, uint in_unit) {
    if (!p->is_first) return cell_of(b->cells[skewed(in_block)]);
    return in_unit - p->first_held <= p->more_held ? cell_of(b->work[in_unit]) : (cell){0, 0};
}

INLINE void write_cell(const block *b, const pass *p, uint in_block, uint in_unit, cell value) {
    float2 pair = (float2)(value.re, value.im);
    if (!p->is_last) b->cells[skewed(in_block)] = pair;
    else if (in_unit - p->first_wanted <= p->more_wanted) b->work[in_unit] = pair;
}

INLINE cell times_pair(cell value, float2 factor, float sign) {
    return times_parts(value, factor.x, factor.y, sign);
}

// `transform` is the DFT of `v`. Read backwards, that is the inverse one.
#define DEFINE_PASS(radix, transform) \
    INLINE void pass##radix(const block *b, const pass *p) { \
        for (uint number = get_local_id(0); number < p->butterflies; number += GROUP) { \
            uint split = number / p->span, at = number + split * (radix - 1) * p->span; \
            uint row = at / p->block_width, column = at - row * p->block_width; \
            if (column >= b->columns) continue; \
            uint in_unit = b->origin + row * p->stride + column; \
            global const float2 *powers = p->twiddles + split % p->blocks * (radix - 1) - 1; \
            cell v[radix], back[radix]; \
            UNROLLED(radix, v[j] = read_cell(b, p, at + j * p->span, in_unit + j * p->step)) \
            if (p->way != INVERSE) { \
                UNROLLED(radix, if (j) v[j] = times_pair(v[j], powers[j], 1)) \
                transform; \
            } \
            if (p->way == THERE_AND_BACK) { \
                global const float2 *factors = b->otf + in_unit; \
                UNROLLED(radix, v[j] = times_pair(v[j], factors[j * p->step], b->imaginary_sign)) \
            } \
            if (p->way != FORWARD) { \
                transform; \
                UNROLLED(radix, if (j) back[j] = times_pair(v[(radix - j) % radix], powers[j], -1)) \
                UNROLLED(radix, if (j) v[j] = back[j]) \
            } \
            UNROLLED(radix, write_cell(b, p, at + j * p->span, in_unit + j * p->step, v[j])) \
        } \
    }

DEFINE_PASS(1, )
DEFINE_PASS(2, dft2(v, v + 1))
DEFINE_PASS(3, dft3(v, v + 1, v + 2))
DEFINE_PASS(4, dft4(v, v + 1, v + 2, v + 3))
DEFINE_PASS(5, dft5(v))
DEFINE_PASS(6, dft6(v))
DEFINE_PASS(7, dft7(v))
DEFINE_PASS(8, dft8(v))

#define PASS_CASE(radix) case radix: pass##radix(&b, &p); break;
#define MAKE_PASS(number, way, is_first, is_last) { \
        const pass p = pass_of(&s, &b, number, way, is_first, is_last); \
        switch (RADIX_OF(number)) { \
            PASS_CASE(1) PASS_CASE(2) PASS_CASE(3) PASS_CASE(4) \
            PASS_CASE(5) PASS_CASE(6) PASS_CASE(7) PASS_CASE(8) \
        } \
    }

#define STAGE_PARAMETERS \
    stage given, coverage covers, global float2 *work, global const float2 *twiddles, \
    local float2 *cells
#define FIND_STAGE_AND_BLOCK \
    const stage s = STAGE(given); \
    block b = own_block(s, covers, work, twiddles, cells)
