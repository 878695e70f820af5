// Convolving the planes' spectra along z by plain sums of products.
//
// For the usual depths that takes fewer operations than two transforms, and the OTF has only
// the kernel's planes. A cell's taps are a sum of terms, each a complex factor times real taps. Any
// kernel takes two terms. If its planes are symmetric about their centres, as a model PSF's are,
// all taps of a cell have one phase, and one term is enough.

// A block of results stays in registers, and takes a few taps at a time.
#define BLOCK 8
#define TAPS_AT_ONCE 3
// The zeros at each end of a column. These sizes are in grid.py too.
#define MARGIN (BLOCK + TAPS_AT_ONCE)

// The vectors of a term: its factor, its taps, and zeros for the last few at once.
INLINE long term_length(long taps) { return 2 + taps + TAPS_AT_ONCE - 1; }

// To within rounding.
INLINE bool is_symmetric(global const float *values, long count) {
    for (long i = 0; 2 * i < count; i++) {
        float first = values[i], miss = first - values[count - 1 - i];
        float allowed = 2 * FLT_EPSILON * (first < 0 ? -first : first);
        if (!(miss <= allowed && miss >= -allowed)) return false;
    }
    return true;
}

// The phase of a column's largest tap, in each lane, with a size near one.
INLINE cell common_phase(global const cell *column, long stride, long taps) {
    cell best = cell_from(FLT_MIN, 0);
    voxels largest = FLT_MIN;
    for (long m = 0; m < taps; m++) {
        cell tap = column[m * stride];
        voxels size = absolute(tap.re) + absolute(tap.im);
        best = cell_from(size > largest ? tap.re : best.re, size > largest ? tap.im : best.im);
        largest = size > largest ? size : largest;
    }
    return cell_from(best.re / largest, best.im / largest);
}

// Stores the terms of the kernel's spectra, for the cells from `at` to `end`.
OUT_OF_LINE void store_terms(const grid *g, long taps, int terms, long at, long end,
                             global const cell *work, global voxels *otf) {
    const long length = term_length(taps);
    for (; at < end; at++) {
        if (is_padding(g, at)) continue;
        for (int n = 0; n < terms; n++) {
            cell factor = cell_from(n == 0, n == 1);
            if (terms == 1) factor = common_phase(work + at, g->plane_cells, taps);
            // The kernel came with the gain for transforms along z too.
            voxels scale = (float)g->depth.length / (factor.re * factor.re + factor.im * factor.im);
            global voxels *term = otf + (at * terms + n) * length;
            term[0] = factor.re, term[1] = factor.im;
            for (long m = 0; m < taps; m++) {
                cell tap = work[at + m * g->plane_cells];
                term[2 + m] = scale * (tap.re * factor.re + tap.im * factor.im);
            }
            UNROLLED(TAPS_AT_ONCE - 1, term[2 + taps + j] = 0)
        }
    }
}

// sums[j] += taps[m] * values[j + m], for m from `m` to at least `end`. The values are one part of
// a column's cells.
INLINE void add_products(voxels *sums, global const voxels *taps, global const voxels *values,
                         long m, long end, lookahead *ahead) {
#define ADD(i, t) if (i - t >= 0 && i - t < BLOCK) sums[(i - t) & (BLOCK - 1)] += tap##t * value;
#define USE(i) { voxels value = values[2 * (m + i)]; ADD(i, 2) ADD(i, 1) ADD(i, 0) }
    for (; m < end; m += TAPS_AT_ONCE) {
        advance(ahead, TAPS_AT_ONCE * BLOCK);
        voxels tap0 = taps[m], tap1 = taps[m + 1], tap2 = taps[m + 2];
        USE(0) USE(1) USE(2) USE(3) USE(4) USE(5) USE(6) USE(7) USE(8) USE(9)
    }
}

// A convolution is a correlation from the far end. So planes are counted in steps of 1 or -1, from
// the one at `offset` in the work.
typedef struct {
    long count, offset, step;
} planes;

INLINE planes in_order(const grid *g, held_planes z, bool correlate) {
    long count = z.end - z.begin;
    if (correlate) return (planes){count, 0, g->plane_cells};
    return (planes){count, (count - 1) * g->plane_cells, -g->plane_cells};
}

// The planes of a run come in order, so the first replaces what its slot held.
INLINE void add_to_run(global const int *slots, long plane, voxels value, global voxels *target,
                       long plane_cells) {
    target += 2 * slots[plane] * plane_cells;
    *target = plane > 0 && slots[plane - 1] == slots[plane] ? *target + value : value;
}

// Convolves the cells from `at` to `end` of all planes.
OUT_OF_LINE void sum_depth(const grid *g, held_planes source, held_planes result, bool correlate,
                           long taps, int terms, long at, long end, global cell *work,
                           global const voxels *otf, global cell *scratch) {
    const planes from = in_order(g, source, correlate), to = in_order(g, result, correlate);
    // The source that the first tap takes to the first result.
    const long lead = correlate ? result.begin - source.begin : source.end - result.end;
    const long length = term_length(taps), column_cells = from.count + 2 * MARGIN;
    const long products = 2 * terms * lesser(from.count, to.count) * taps;
    for (long i = 0; i < terms * column_cells; i++) scratch[i] = cell_from(0, 0);

    lookahead ahead = nowhere();
    for (; at < end; at++) {
        if (is_padding(g, at)) continue;
        global const voxels *own = otf + at * terms * length;
        if (at % CHUNK == 0)
            ahead = next_chunk(g, source, result, work + at, own + CHUNK * terms * length,
                               CHUNK * terms * length * sizeof(voxels), CHUNK * products);
        for (int n = 0; n < terms; n++) {
            global const cell *factor = (global const cell *)(own + n * length);
            cell by = cell_from(factor->re, correlate ? -factor->im : factor->im);
            global const cell *cells = work + at + (source.slots ? 0 : from.offset);
            global cell *column = scratch + n * column_cells + MARGIN;
            if (source.slots)  // Only a convolution's source has any.
                for (long i = 0; i < from.count; i++)
                    column[i] = times(cells[source.slots[from.count - 1 - i] * g->plane_cells], by);
            else for (long i = 0; i < from.count; i++) column[i] = times(cells[i * from.step], by);
        }
        for (long first = 0; first < to.count; first += BLOCK) {
            long start = lead + first;
            long m = greater(1 - BLOCK - start, 0), last = lesser(from.count - start, taps);
            global cell *results = work + at + to.offset + first * to.step;
            for (int part = 0; part < 2; part++) {
                voxels sums[BLOCK];
                UNROLLED(BLOCK, sums[j] = 0)
                for (int n = 0; n < terms; n++) {
                    global const cell *column = scratch + n * column_cells + MARGIN + start;
                    add_products(sums, own + n * length + 2, (global const voxels *)column + part,
                                 m, last, &ahead);
                }
                if (result.slots) {
                    global voxels *target = (global voxels *)(work + at) + part;
                    UNROLLED(BLOCK, if (first + j < to.count)
                                        add_to_run(result.slots, first + j, sums[j], target, to.step))
                    continue;
                }
                global voxels *target = (global voxels *)results + part;
                UNROLLED(BLOCK, if (first + j < to.count) target[2 * j * to.step] = sums[j])
            }
        }
    }
}
