// The first stage of a convolution, which is where the grid meets the image.
//
// A row of 2W real values is kept as W cells: the first half as their real parts and the second as
// their imaginary parts. That is the row's polynomial modulo x^W - i, so an ordinary complex
// transform serves, with no step to untangle it. What wraps around changes sign, and a step's
// placement lets only zeros wrap.

INLINE long source_index(axis_placement a, long position, long boundary) {
    return extended_index(a.source_at_origin + position, a.source_length, boundary);
}

// Runs a statement for the `pair` of each cell of a block, which lies at `y` and `x` on the grid.
#define FOR_EACH_CELL(statement) \
    for (uint i = get_local_id(0); i < (uint)(s.down.length * s.columns); i += GROUP) { \
        uint row = i / (uint)s.columns, column = i - row * (uint)s.columns; \
        uint in_unit = b.origin + row * (uint)s.stride + column; \
        int y = in_unit / (uint)s.grid_width, x = in_unit - y * (uint)s.grid_width; \
        local float2 *pair = b.cells + skewed(i); \
        if (column < b.columns) { statement; } \
    }

INLINE float padded_value(const placement *p, const block *b, global const float *source, int y,
                          int x) {
    long from_z = source_index(p->z, b->unit, p->boundary);
    long from_y = source_index(p->y, y, p->boundary), from_x = source_index(p->x, x, p->boundary);
    if (from_z < 0 || from_y < 0 || from_x < 0) return 0;
    long row = (b->frame * p->z.source_length + from_z) * p->y.source_length + from_y;
    return source[row * p->x.source_length + from_x];
}

KERNEL void load_stage(STAGE_PARAMETERS, placement placed, float gain, global const float *source) {
    FIND_STAGE_AND_BLOCK;
    FOR_EACH_CELL(*pair = gain * (float2)(padded_value(&placed, &b, source, y, x),
                                          padded_value(&placed, &b, source, y, x + s.grid_width)))
    END_OF_STEP;
    FOR_EACH_STEP(PASSES, MAKE_PASS(step, FORWARD, false, step == PASSES - 1))
}

// Crops and applies the formula. Outside the result it gives the zeros that pad the next step.
INLINE float result_value(const placement *p, const block *b, float value, int y, int x,
                          global float *result, float *partial_sum FORMULA_PARAMETERS) {
    uint row = y - (int)p->y.first_result, column = x - (int)p->x.first_result;
    if (row >= (uint)p->y.result_length || column >= (uint)p->x.result_length) return 0;
    long plane = b->frame * p->z.result_length + b->unit - p->z.first_result;
    long first = plane * p->y.result_length * p->x.result_length;
    place at = {first + (ulong)row * (uint)p->x.result_length + column, b->frame, 0, 1};
    value = apply_formula(value, at, partial_sum FORMULA_ARGUMENTS);
    if (result) result[at.index] = value;
    return value;
}

#define RESULT_AT(value, x) result_value(&placed, &b, value, y, x, result, &partial_sum FORMULA_ARGUMENTS)
#define APPLY_FORMULA \
    FOR_EACH_CELL(float2 values = *pair; \
                  values.x = RESULT_AT(values.x, x); \
                  values.y = RESULT_AT(values.y, x + s.grid_width); \
                  *pair = values)

KERNEL void finish_stage(STAGE_PARAMETERS, placement placed,
                         global float *result FORMULA_PARAMETERS) {
    FIND_STAGE_AND_BLOCK;
    float partial_sum = 0;
    FOR_EACH_STEP(PASSES, MAKE_PASS(PASSES - 1 - step, INVERSE, step == 0, false))
    APPLY_FORMULA
}

// Finishes one step and loads the next, without leaving local memory.
KERNEL void turn_stage(STAGE_PARAMETERS, placement placed, global float *result,
                       global float *partial_sums FORMULA_PARAMETERS) {
    FIND_STAGE_AND_BLOCK;
    float partial_sum = 0;
    FOR_EACH_STEP(PASSES, MAKE_PASS(PASSES - 1 - step, INVERSE, step == 0, false))
    APPLY_FORMULA
    END_OF_STEP;
    FOR_EACH_STEP(PASSES, MAKE_PASS(step, FORWARD, false, step == PASSES - 1))

    uint item = get_local_id(0);
    cells[item].x = partial_sum;
    for (uint reach = partial_sums ? GROUP / 2 : 0; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < reach) cells[item].x += cells[item + reach].x;
    }
    if (partial_sums && item == 0) partial_sums[covers.first_group + get_group_id(0)] = cells[0].x;
}
