// Complex arithmetic and small DFTs, on eight lanes at once.

#define OUT_OF_LINE static __attribute__((noinline))
#define LARGEST_RADIX 8

typedef struct {
    float8 re, im;
} cell;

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
