// The product with the kernel's spectrum, alone or between the transforms along z.

kernel void multiply(long frame_size, int conjugate, global const float2 *otf,
                     global float2 *work) {
    segment part = own_segment(frame_size);
    work += part.row * frame_size;
    FOR_EACH_COLUMN(i, part) {
        float2 a = work[i], b = otf[i];
        if (conjugate) b.y = -b.y;
        work[i] = (float2)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
    }
}

// Grid positions `begin` to `end` along z are the planes that `work` holds.
typedef struct {
    long begin, end;
} window;

// One column of the work-group, through all planes.
typedef struct {
    global cell *work, *otf;
    long work_stride, otf_stride;
    local cell *cells;
    int cells_stride;
} column;

// The first pass reads the planes and the last one writes them. The others stay in local memory.
typedef struct {
    direction way;
    bool is_first, is_last;
    int span;
    global const float *powers;
} pass;

INLINE cell read_cell(column c, pass p, window source, int z) {
    if (!p.is_first) return c.cells[z * c.cells_stride];
    if (z < source.begin || z >= source.end) return (cell){0, 0};
    return c.work[(z - source.begin) * c.work_stride];
}

INLINE void write_cell(column c, pass p, window result, int z, cell value) {
    if (!p.is_last) c.cells[z * c.cells_stride] = value;
    else if (p.way == FORWARD) c.otf[z * c.otf_stride] = value;
    else if (z >= result.begin && z < result.end) c.work[(z - result.begin) * c.work_stride] = value;
}

INLINE void butterfly(column c, pass p, window source, window result, float imaginary_sign,
                      int number, const int radix) {
    int block = number / p.span, z = number + block * (radix - 1) * p.span;
    global const float *powers = p.powers + 2 * block * (radix - 1);
    cell v[MAX_RADIX];
    UNROLLED(radix, v[j] = read_cell(c, p, source, z + j * p.span))
    if (p.way != INVERSE) {
        UNROLLED(radix, v[j] = twiddled(v[j], powers, j))
        dft(v, radix);
    }
    if (p.way == THERE_AND_BACK) {
        UNROLLED(radix, cell factor = c.otf[(z + j * p.span) * c.otf_stride];
                 v[j] = times(v[j], (cell){factor.re, imaginary_sign * factor.im}))
    }
    if (p.way != FORWARD) {
        UNROLLED(radix, v[j] = swapped(v[j]))
        dft(v, radix);
        UNROLLED(radix, v[j] = swapped(twiddled(v[j], powers, j)))
    }
    UNROLLED(radix, write_cell(c, p, result, z + j * p.span, v[j]))
}

// Transforms along z, multiplies and transforms back, or stores the OTF. A work-group takes
// `width` neighbouring columns, so that its items read and write side by side.
kernel void convolve_depth(line plan, int passes, int width, long columns, long plane_cells,
                           window source, window result, int stores_otf, float imaginary_sign,
                           global const float *twiddles, global cell *work, global cell *otf,
                           local cell *cells) {
    int lane = get_local_id(0) % width, first = get_local_id(0) / width;
    long index = get_group_id(0) * width + lane;
    column c = {work + index, otf + index % plane_cells, columns, plane_cells, cells + lane, width};
    int steps = stores_otf ? passes : 2 * passes - 1, blocks = 1;
    for (int step = 0; step < steps; step++) {
        bool is_back = step >= passes, is_turn = step == passes - 1;
        int radix = plan.radices >> 4 * (is_back ? steps - 1 - step : step) & 15;
        if (is_back) blocks /= radix;
        int count = index < columns ? (int)plan.length / radix : 0;
        pass p = {is_back ? INVERSE : is_turn && !stores_otf ? THERE_AND_BACK : FORWARD,
                  step == 0, step == steps - 1, (int)plan.length / radix / blocks,
                  twiddles + 2 * (blocks - 1)};
        for (int number = first; number < count; number += GROUP / width)
            WITH_RADIX(radix, butterfly(c, p, source, result, imaginary_sign, number, r))
        if (!is_back && !is_turn) blocks *= radix;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    }
}
