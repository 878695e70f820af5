// In-place FFTs of eight lines at once, one line in each lane.
//
// A pass splits a polynomial modulo x^(r*m) - c into its r residues modulo x^m - t*w^q, where
// t^r = c and w is the r-th root of unity. So a block needs only the powers of its own t, and any
// c costs the same. The spectrum comes out in scrambled order, which a convolution never notices.

#define OUT_OF_LINE static __attribute__((noinline))
#define LARGEST_RADIX 8

// Repeats a statement for j from 0 to count - 1. PoCL does not unroll loops reliably.
#define ONCE(number, count, statement) if (number < count) { const int j = number; statement; }
#define UNROLLED(count, statement) \
    ONCE(0, count, statement) ONCE(1, count, statement) ONCE(2, count, statement) \
    ONCE(3, count, statement) ONCE(4, count, statement) ONCE(5, count, statement) \
    ONCE(6, count, statement) ONCE(7, count, statement)

typedef struct {
    float8 re, im;
} cell;

// `radices` holds four bits for each pass, first pass lowest. See lines.py.
typedef struct {
    long length, radices, first_twiddle;
} line;

INLINE cell plus(cell a, cell b) { return (cell){a.re + b.re, a.im + b.im}; }
INLINE cell minus(cell a, cell b) { return (cell){a.re - b.re, a.im - b.im}; }
INLINE cell plus_i_times(cell a, cell b) { return (cell){a.re - b.im, a.im + b.re}; }
INLINE cell minus_i_times(cell a, cell b) { return (cell){a.re + b.im, a.im - b.re}; }
INLINE cell swapped(cell a) { return (cell){a.im, a.re}; }
INLINE cell plus_scaled(cell a, float s, cell b) { return (cell){s * b.re + a.re, s * b.im + a.im}; }
INLINE cell times(cell a, cell b) {
    return (cell){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
INLINE cell times_conjugate(cell a, cell b) {
    return (cell){a.re * b.re + a.im * b.im, a.im * b.re - a.re * b.im};
}
// a - i*s*b
INLINE cell minus_i_scaled(cell a, float s, cell b) {
    return (cell){s * b.im + a.re, -s * b.re + a.im};
}

INLINE void dft2(cell *a, cell *b) {
    cell sum = plus(*a, *b);
    *b = minus(*a, *b);
    *a = sum;
}

INLINE void dft3(cell *a, cell *b, cell *c) {
    const float sin_third = 0.86602540378443865f;
    cell sum = plus(*b, *c), difference = minus(*b, *c), middle = plus_scaled(*a, -0.5f, sum);
    *a = plus(*a, sum);
    *b = minus_i_scaled(middle, sin_third, difference);
    *c = minus_i_scaled(middle, -sin_third, difference);
}

INLINE void dft4(cell *a, cell *b, cell *c, cell *d) {
    cell even_sum = plus(*a, *c), even_difference = minus(*a, *c);
    cell odd_sum = plus(*b, *d), odd_difference = minus(*b, *d);
    *a = plus(even_sum, odd_sum);
    *b = minus_i_times(even_difference, odd_difference);
    *c = minus(even_sum, odd_sum);
    *d = plus_i_times(even_difference, odd_difference);
}

INLINE void dft5(cell *v) {
    const float cos1 = 0.30901699437494742f, cos2 = -0.80901699437494742f;
    const float sin1 = 0.95105651629515357f, sin2_over_sin1 = 0.61803398874989485f;
    cell sum1 = plus(v[1], v[4]), difference1 = minus(v[1], v[4]);
    cell sum2 = plus(v[2], v[3]), difference2 = minus(v[2], v[3]);
    cell even1 = plus_scaled(plus_scaled(v[0], cos1, sum1), cos2, sum2);
    cell even2 = plus_scaled(plus_scaled(v[0], cos2, sum1), cos1, sum2);
    cell odd1 = plus_scaled(difference1, sin2_over_sin1, difference2);
    cell odd2 = plus_scaled(difference2, -sin2_over_sin1, difference1);
    v[0] = plus(v[0], plus(sum1, sum2));
    v[1] = minus_i_scaled(even1, sin1, odd1);
    v[4] = minus_i_scaled(even1, -sin1, odd1);
    v[2] = minus_i_scaled(even2, -sin1, odd2);
    v[3] = minus_i_scaled(even2, sin1, odd2);
}

// Two and three are coprime, so reordering takes the place of twiddles.
INLINE void dft6(cell *v) {
    cell a0 = v[0], a1 = v[2], a2 = v[4], b0 = v[3], b1 = v[5], b2 = v[1];
    dft3(&a0, &a1, &a2);
    dft3(&b0, &b1, &b2);
    v[0] = plus(a0, b0), v[3] = minus(a0, b0);
    v[4] = plus(a1, b1), v[1] = minus(a1, b1);
    v[2] = plus(a2, b2), v[5] = minus(a2, b2);
}

INLINE void dft8(cell *v) {
    cell e0 = v[0], e1 = v[2], e2 = v[4], e3 = v[6], o0 = v[1], o1 = v[3], o2 = v[5], o3 = v[7];
    dft4(&e0, &e1, &e2, &e3);
    dft4(&o0, &o1, &o2, &o3);
    o1 = minus_i_times(o1, o1);
    o3 = plus_i_times(o3, o3);
    v[0] = plus(e0, o0), v[4] = minus(e0, o0);
    v[1] = plus_scaled(e1, M_SQRT1_2_F, o1), v[5] = plus_scaled(e1, -M_SQRT1_2_F, o1);
    v[2] = minus_i_times(e2, o2), v[6] = plus_i_times(e2, o2);
    v[3] = plus_scaled(e3, -M_SQRT1_2_F, o3), v[7] = plus_scaled(e3, M_SQRT1_2_F, o3);
}

INLINE void dft(cell *v, const int radix) {
    if (radix == 2) dft2(v, v + 1);
    if (radix == 3) dft3(v, v + 1, v + 2);
    if (radix == 4) dft4(v, v + 1, v + 2, v + 3);
    if (radix == 5) dft5(v);
    if (radix == 6) dft6(v);
    if (radix == 8) dft8(v);
}

INLINE cell twiddled(cell value, global const float *powers, const int j) {
    if (j == 0) return value;
    return times(value, (cell){(float8)(powers[2 * j - 2]), (float8)(powers[2 * j - 1])});
}

// Swapping real and imaginary parts before and after turns a forward DFT into an inverse one.
INLINE void pass_of_radix(global cell *cells, long blocks, long span, global const float *powers,
                          const int radix, const bool inverse) {
    global cell *block_end = cells + span, *end = cells + blocks * radix * span;
    while (cells < end) {
        cell v[LARGEST_RADIX];
        UNROLLED(radix, v[j] = inverse ? swapped(cells[j * span]) : twiddled(cells[j * span], powers, j))
        dft(v, radix);
        UNROLLED(radix, cells[j * span] = inverse ? swapped(twiddled(v[j], powers, j)) : v[j])
        if (++cells == block_end) {
            cells += (radix - 1) * span;
            block_end = cells + span;
            powers += 2 * (radix - 1);
        }
    }
}

#define PASS_CASE(r) \
    case r: \
        if (inverse) pass_of_radix(cells, blocks, span, powers, r, true); \
        else pass_of_radix(cells, blocks, span, powers, r, false); \
        break;

OUT_OF_LINE void pass(global cell *cells, long blocks, long span, global const float *powers,
                      int radix, bool inverse) {
    switch (radix) { PASS_CASE(2) PASS_CASE(3) PASS_CASE(4) PASS_CASE(5) PASS_CASE(6) PASS_CASE(8) }
}

// A piece of a transform that is at most this many cells long stays in the first-level cache.
#define CACHED_CELLS 448
#define MOST_PASSES 15

// Transforms `width` interleaved lines, unnormalised: element i of line j is cells[i * width + j].
OUT_OF_LINE void transform(global cell *cells, line plan, long width, global const float *twiddles,
                           bool inverse) {
    int radix[MOST_PASSES], passes = 0;
    long blocks[MOST_PASSES + 1] = {1}, size[MOST_PASSES + 1];
    for (long rest = plan.radices; rest; rest >>= 4, passes++) {
        radix[passes] = rest & 15;
        blocks[passes + 1] = blocks[passes] * radix[passes];
    }
    size[passes] = width;
    for (int p = passes - 1; p >= 0; p--) size[p] = size[p + 1] * radix[p];

    // The `outer` passes sweep everything; the others finish one cached piece after another.
    int outer = 0;
    while (outer < passes - 1 && size[outer] > CACHED_CELLS) outer++;
    twiddles += 2 * plan.first_twiddle;

    for (int p = 0; p < outer && !inverse; p++)
        pass(cells, blocks[p], size[p + 1], twiddles + 2 * (blocks[p] - 1), radix[p], false);
    long within[MOST_PASSES + 1];
    within[outer] = 1;
    for (int p = outer; p < passes; p++) within[p + 1] = within[p] * radix[p];
    for (long piece = 0; piece < blocks[outer]; piece++) {
        for (int turn = outer; turn < passes; turn++) {
            int p = inverse ? passes - 1 - (turn - outer) : turn;
            long first_power = blocks[p] - 1 + piece * within[p] * (radix[p] - 1);
            pass(cells + piece * size[outer], within[p], size[p + 1], twiddles + 2 * first_power,
                 radix[p], inverse);
        }
    }
    for (int p = outer - 1; p >= 0 && inverse; p--)
        pass(cells, blocks[p], size[p + 1], twiddles + 2 * (blocks[p] - 1), radix[p], true);
}
