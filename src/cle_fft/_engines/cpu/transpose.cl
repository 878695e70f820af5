// Exchanging the roles of lane and cell among LANES cells.

// These shuffles do the same in each group of four lanes, and take a processor one instruction.
#if LANES == 8
typedef float4 half_voxels;
#define IN_EACH_QUAD(picks) (voxels)(picks(0, 1, 2, 3), picks(4, 5, 6, 7))
#else
typedef float8 half_voxels;
#define IN_EACH_QUAD(picks) \
    (voxels)(picks(0, 1, 2, 3), picks(4, 5, 6, 7), picks(8, 9, a, b), picks(c, d, e, f))
#endif
#define LOW_SINGLES(i, j, k, l) p.s##i, q.s##i, p.s##j, q.s##j
#define HIGH_SINGLES(i, j, k, l) p.s##k, q.s##k, p.s##l, q.s##l
#define LOW_PAIRS(i, j, k, l) p.s##i, p.s##j, q.s##i, q.s##j
#define HIGH_PAIRS(i, j, k, l) p.s##k, p.s##l, q.s##k, q.s##l

INLINE voxels low_singles(voxels p, voxels q) { return IN_EACH_QUAD(LOW_SINGLES); }
INLINE voxels high_singles(voxels p, voxels q) { return IN_EACH_QUAD(HIGH_SINGLES); }
INLINE voxels low_pairs(voxels p, voxels q) { return IN_EACH_QUAD(LOW_PAIRS); }
INLINE voxels high_pairs(voxels p, voxels q) { return IN_EACH_QUAD(HIGH_PAIRS); }

INLINE void transpose_quads(voxels *v) {
    voxels low01 = low_singles(v[0], v[1]), high01 = high_singles(v[0], v[1]);
    voxels low23 = low_singles(v[2], v[3]), high23 = high_singles(v[2], v[3]);
    v[0] = low_pairs(low01, low23), v[1] = high_pairs(low01, low23);
    v[2] = low_pairs(high01, high23), v[3] = high_pairs(high01, high23);
}

// Makes LANES / 2 whole vectors from one half of each of LANES. Strides count cells.
INLINE void transpose_half(global const half_voxels *from, long from_stride, global voxels *to,
                           long to_stride) {
    voxels v[MAX_RADIX];
    global const half_voxels *lower = from + 2 * LANES * from_stride;
    UNROLLED(LANES / 2, v[j] = (voxels)(from[4 * j * from_stride], lower[4 * j * from_stride]))
    transpose_quads(v);
#if LANES == 16
    transpose_quads(v + 4);
    UNROLLED(4, voxels p = v[j]; voxels q = v[j + 4];
             v[j] = (voxels)(p.s0123, q.s0123, p.s89ab, q.s89ab);
             v[j + 4] = (voxels)(p.s4567, q.s4567, p.scdef, q.scdef))
#endif
    UNROLLED(LANES / 2, to[2 * j * to_stride] = v[j])
}

INLINE void transpose_cells(global const cell *from, long from_stride, global cell *to,
                            long to_stride) {
    UNROLLED(4, transpose_half((global const half_voxels *)from + j, from_stride,
                               (global voxels *)(to + j % 2 * LANES / 2 * to_stride) + j / 2,
                               to_stride))
}
