// The parts of an in-place FFT, on `voxels`: LANES lines at once on a CPU, one on a GPU.
//
// A pass splits a polynomial modulo x^(r*m) - c into its r residues modulo x^m - t*w^q, where
// t^r = c and w is the r-th root of unity. So a block needs only the powers of its own t, and any
// c costs the same. The spectrum comes out in scrambled order, which a convolution never notices.

#define MAX_RADIX 8

// Repeats a statement for j from 0 to count - 1. PoCL does not unroll loops reliably.
#define ONCE(number, count, statement) if (number < count) { const int j = number; statement; }
#define UNROLLED(count, statement) \
    ONCE(0, count, statement) ONCE(1, count, statement) ONCE(2, count, statement) \
    ONCE(3, count, statement) ONCE(4, count, statement) ONCE(5, count, statement) \
    ONCE(6, count, statement) ONCE(7, count, statement)

// Repeats a statement with the constant `r` for whichever radix applies.
#define RADIX_CASE(number, statement) case number: { const int r = number; statement; break; }
#define WITH_RADIX(radix, statement) \
    switch (radix) { \
        RADIX_CASE(2, statement) RADIX_CASE(3, statement) RADIX_CASE(4, statement) \
        RADIX_CASE(5, statement) RADIX_CASE(6, statement) RADIX_CASE(8, statement) \
    }

// `radices` holds four bits for each pass, first pass lowest. See lines.py.
typedef struct {
    long length, radices, first_twiddle;
} line;

typedef enum { FORWARD, INVERSE, THERE_AND_BACK } direction;

typedef struct {
    voxels re, im;
} cell;

INLINE cell cell_from(voxels re, voxels im) { return (cell){re, im}; }
INLINE cell plus(cell a, cell b) { return (cell){a.re + b.re, a.im + b.im}; }
INLINE cell minus(cell a, cell b) { return (cell){a.re - b.re, a.im - b.im}; }
INLINE cell plus_i_times(cell a, cell b) { return (cell){a.re - b.im, a.im + b.re}; }
INLINE cell minus_i_times(cell a, cell b) { return (cell){a.re + b.im, a.im - b.re}; }
INLINE cell swapped(cell a) { return (cell){a.im, a.re}; }
INLINE cell plus_scaled(cell a, float s, cell b) {
    return (cell){s * b.re + a.re, s * b.im + a.im};
}
// a - i*s*b
INLINE cell minus_i_scaled(cell a, float s, cell b) {
    return (cell){s * b.im + a.re, -s * b.re + a.im};
}
// a * (re + i*sign*im)
INLINE cell times_parts(cell a, voxels re, voxels im, float sign) {
    im *= sign;
    return (cell){a.re * re - a.im * im, a.re * im + a.im * re};
}
INLINE cell times(cell a, cell b) { return times_parts(a, b.re, b.im, 1); }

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

INLINE void dft7_pair(cell *v, const int j, const cell *sums, const cell *differences,
                      float3 cosines, float3 sines) {
    cell even = plus_scaled(v[0], cosines.x, sums[0]), odd = differences[0];
    even = plus_scaled(plus_scaled(even, cosines.y, sums[1]), cosines.z, sums[2]);
    odd = plus_scaled(odd, sines.y / sines.x, differences[1]);
    odd = plus_scaled(odd, sines.z / sines.x, differences[2]);
    v[j] = minus_i_scaled(even, sines.x, odd);
    v[7 - j] = minus_i_scaled(even, -sines.x, odd);
}

INLINE void dft7(cell *v) {
    const float c1 = 0.62348980185873353f, c2 = -0.22252093395631440f, c3 = -0.90096886790241913f;
    const float s1 = 0.78183148246802981f, s2 = 0.97492791218182361f, s3 = 0.43388373911755812f;
    cell sums[] = {plus(v[1], v[6]), plus(v[2], v[5]), plus(v[3], v[4])};
    cell differences[] = {minus(v[1], v[6]), minus(v[2], v[5]), minus(v[3], v[4])};
    dft7_pair(v, 1, sums, differences, (float3)(c1, c2, c3), (float3)(s1, s2, s3));
    dft7_pair(v, 2, sums, differences, (float3)(c2, c3, c1), (float3)(s2, -s3, -s1));
    dft7_pair(v, 3, sums, differences, (float3)(c3, c1, c2), (float3)(s3, -s1, s2));
    v[0] = plus(plus(v[0], sums[0]), plus(sums[1], sums[2]));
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
    return times_parts(value, (voxels)(powers[2 * j - 2]), (voxels)(powers[2 * j - 1]), 1);
}
