// Plain DFTs along one axis, of any length and in natural order, on the passes of passes.cl.
//
// A worker gathers LINES lines into the lanes of its scratch, transforms them there, and scatters
// them. Two real lines make one complex one. What 2, 3 and 5 leave of a length is its rough part,
// and takes one more pass. If that is large, the DFT becomes a convolution with a chirp (Bluestein).
// periodic.py also compiles this in double precision.

// Sets of lines that are gathered together, so that whole cache lines are used.
#define SETS 4
#define ROWS_AHEAD 8
#define MAX_ROUGH 49

enum { COMPLEX, FROM_REAL, TO_REAL };

// The array is (outer, length, inner), and a real one is (outer, lines, length).
typedef struct {
    long kind, is_inverse, length, outer, inner_or_lines;
    line smooth;
    long rough, scratch_cells;
} task;

typedef struct __attribute__((packed)) {
    float2 vector;
} packed_pair;

#define PAIR(j) ((global packed_pair *)(values + starts[j]))->vector
#if LINES == 8
typedef float16 pairs;
#define GATHERED (pairs)(PAIR(0), PAIR(1), PAIR(2), PAIR(3), PAIR(4), PAIR(5), PAIR(6), PAIR(7))
#define SCATTER(v) PAIR(0) = v.s01, PAIR(1) = v.s23, PAIR(2) = v.s45, PAIR(3) = v.s67, \
                   PAIR(4) = v.s89, PAIR(5) = v.sab, PAIR(6) = v.scd, PAIR(7) = v.sef
#else
typedef float8 pairs;
#define GATHERED (pairs)(PAIR(0), PAIR(1), PAIR(2), PAIR(3))
#define SCATTER(v) PAIR(0) = v.s01, PAIR(1) = v.s23, PAIR(2) = v.s45, PAIR(3) = v.s67
#endif

typedef struct __attribute__((packed)) {
    pairs vector;
} packed_pairs;

// Two neighbouring numbers for each lane, from its own start.
INLINE cell gathered(global const float *values, const long *starts, bool are_adjacent) {
    pairs both = are_adjacent ? ((global const packed_pairs *)(values + starts[0]))->vector : GATHERED;
    return cell_from(both.even, both.odd);
}

INLINE void scatter(global float *values, const long *starts, bool are_adjacent, cell value) {
    pairs both;
    both.even = value.re, both.odd = value.im;
    if (are_adjacent) ((global packed_pairs *)(values + starts[0]))->vector = both;
    else SCATTER(both);
}

INLINE cell scaled(cell value, float gain) { return cell_from(value.re * gain, value.im * gain); }

OUT_OF_LINE void multiply_by(global cell *cells, global const float *factors, long count) {
    for (long i = 0; i < count; i++)
        cells[i] = times_parts(cells[i], (voxels)(factors[2 * i]), (voxels)(factors[2 * i + 1]), 1);
}

// The DFT of each block of an odd `size`, as plain sums. Opposite terms share their `roots`.
OUT_OF_LINE void sum_blocks(global cell *cells, long count, int size, global const float *roots) {
    cell sums[MAX_ROUGH / 2 + 1], differences[MAX_ROUGH / 2 + 1];
    for (global cell *end = cells + count; cells < end; cells += size) {
        cell first = cells[0], total = first;
        for (int j = 1; j <= size / 2; j++) {
            sums[j] = plus(cells[j], cells[size - j]);
            differences[j] = minus(cells[j], cells[size - j]);
            total = plus(total, sums[j]);
        }
        cells[0] = total;
        for (int k = 1; k <= size / 2; k++) {
            cell even = first, odd = cell_from(0, 0);
            for (int j = 1, turn = k; j <= size / 2; j++, turn += turn + k < size ? k : k - size) {
                even = plus_scaled(even, roots[2 * turn], sums[j]);
                odd = plus_scaled(odd, roots[2 * turn + 1], differences[j]);
            }
            cells[k] = minus_i_times(even, odd), cells[size - k] = plus_i_times(even, odd);
        }
    }
}

// `factors` holds the chirp and then the spectrum of its conjugate, or the twiddles of the rough
// pass and then its roots.
OUT_OF_LINE void transform_set(const task *t, const schedule *s, global const float *factors,
                               global cell *cells) {
    const long length = t->length, padded = t->smooth.length * t->rough;
    lookahead ahead = nowhere();
    if (padded > length) multiply_by(cells, factors, length);
    for (long i = length; i < padded; i++) cells[i] = cell_from(0, 0);
    run_pieces(s, 0, pieces_of(s), cells, cells, FORWARD, (filter){cells, 1}, &ahead);
    if (padded > length) {
        multiply_by(cells, factors + 2 * length, padded);
        run_pieces(s, 0, pieces_of(s), cells, cells, INVERSE, (filter){cells, 1}, &ahead);
    }
    if (factors) multiply_by(cells, factors, length);
    if (t->rough > 1) sum_blocks(cells, length, t->rough, factors + 2 * length);
}

// Frequency k lies at `order[k]`, up to k = length. The inverse DFT is the forward one, backwards.
// Lanes past the last line repeat it.

OUT_OF_LINE void complex_lines(const task *t, const schedule *s, global const float *factors,
                               global const int *order, long job, global cell *cells,
                               global const float *source, global float *result) {
    const long length = t->length, inner = t->inner_or_lines, step = 2 * inner;
    const long lines = t->outer * inner, first = job * SETS * LINES, apart = t->scratch_cells / SETS;
    const int sets = lesser((lines - first + LINES - 1) / LINES, SETS);
    long starts[SETS][LINES];
    bool are_adjacent[SETS];
    for (int set = 0; set < sets; set++) {
        long number = first + set * LINES, outer = number / inner, column = number % inner;
        are_adjacent[set] = column + LINES <= inner;
        for (int lane = 0; lane < LINES; lane++) {
            starts[set][lane] = outer * length * step + 2 * column;
            if (++number < lines && ++column == inner) outer++, column = 0;
        }
    }
    for (long k = 0; k < length; k++)
        for (int set = 0; set < sets; set++) {
            PREFETCH(source + (k + ROWS_AHEAD) * step + starts[set][LINES - 1]);
            cells[set * apart + k] = gathered(source + k * step, starts[set], are_adjacent[set]);
        }
    for (int set = 0; set < sets; set++) transform_set(t, s, factors, cells + set * apart);
    const bool is_inverse = t->is_inverse;
    const float gain = is_inverse ? 1.0f / length : 1;
    for (long k = 0; k < length; k++) {
        global const cell *at = cells + order[is_inverse ? length - k : k];
        for (int set = 0; set < sets; set++) {
            PREFETCH(result + (k + ROWS_AHEAD) * step + starts[set][LINES - 1]);
            scatter(result + k * step, starts[set], are_adjacent[set], scaled(at[set * apart], gain));
        }
    }
}

// The lines of a pair are of one frame, since each takes on the other's rounding, and any NaN.
OUT_OF_LINE void real_lines(const task *t, const schedule *s, global const float *factors,
                            global const int *order, long job, global cell *cells,
                            global const float *source, global float *result) {
    const long length = t->length, lines = t->inner_or_lines, stored = length / 2 + 1;
    const long jobs = (lines + 2 * LINES - 1) / (2 * LINES);
    long rows[2][LINES], spectra[2][LINES];
    for (int i = 0; i < 2 * LINES; i++) {
        long number = job / jobs * lines + lesser(job % jobs * 2 * LINES + i, lines - 1);
        rows[i / LINES][i % LINES] = number * length;
        spectra[i / LINES][i % LINES] = number * 2 * stored;
    }
    global voxels *parts = (global voxels *)cells;
    if (t->kind == FROM_REAL) {
        for (int part = 0; part < 2; part++)
            for (long next = 0; next < length; next += 2) {
                long x = lesser(next, length - 2);
                cell two = gathered(source + x, rows[part], false);
                parts[2 * x + part] = two.re, parts[2 * x + 2 + part] = two.im;
            }
        transform_set(t, s, factors, cells);
        for (long k = 0; k < stored; k++) {
            cell a = scaled(cells[order[k]], 0.5f), b = scaled(cells[order[length - k]], 0.5f);
            scatter(result + 2 * k, spectra[0], false, cell_from(a.re + b.re, a.im - b.im));
            scatter(result + 2 * k, spectra[1], false, cell_from(a.im + b.im, b.re - a.re));
        }
        return;
    }
    for (long k = 0; k < stored; k++) {
        cell a = gathered(source + 2 * k, spectra[0], false);
        cell b = gathered(source + 2 * k, spectra[1], false);
        if (k == 0 || 2 * k == length) {
            cells[k] = cell_from(a.re, b.re);
            continue;
        }
        cells[k] = plus_i_times(a, b), cells[length - k] = cell_from(a.re + b.im, b.re - a.im);
    }
    transform_set(t, s, factors, cells);
    const float gain = 1.0f / length;
    for (int part = 0; part < 2; part++)
        for (long next = 0; next < length; next += 2) {
            long x = lesser(next, length - 2);
            cell two = {parts[2 * order[length - x] + part], parts[2 * order[length - x - 1] + part]};
            scatter(result + x, rows[part], false, scaled(two, gain));
        }
}

// As in stages.cl, there are more groups than cores, and they draw their jobs from a counter.
kernel void transform_lines(task t, int jobs, volatile global int *drawn,
                            global const float *twiddles, global const float *factors,
                            global const int *order, global cell *scratch,
                            global const float *source, global float *result) {
    const task own = t;
    schedule s;
    plan_passes(&s, own.smooth, own.rough, false, twiddles);
    scratch += get_group_id(0) * own.scratch_cells;
    for (int job; (job = atomic_inc(drawn)) < jobs;) {
        if (own.kind == COMPLEX) complex_lines(&own, &s, factors, order, job, scratch, source, result);
        else real_lines(&own, &s, factors, order, job, scratch, source, result);
    }
}
