// Copies between arrays of any strides and number types.
//
// SOURCE and TARGET are the element types; a complex one is a pair of them. AXES is the number of
// axes before the last. An integer TARGET comes with its limits, LOWEST and ABOVE_HIGHEST.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

// Offsets and steps count elements of SOURCE and TARGET.
typedef struct {
    long length, source_step, target_step;
} axis;

typedef struct {
    long source_offset, target_offset;
    axis outer_to_inner[AXES + 1];
} layout;

#if SOURCE_IS_HALF
#define READ(index) vload_half(index, source)
#else
#define READ(index) source[index]
#endif

#if TARGET_IS_HALF
#define WRITE(index, value) vstore_half((float)(value), index, target)
#else
#define WRITE(index, value) target[index] = (TARGET)(value)
#endif

#define JOINED(a, b, c) a##b##c
#define SATURATING(type) JOINED(convert_, type, _sat)

kernel void convert(global const SOURCE *source, global TARGET *target, layout arrays,
                    volatile global uint *saturated) {
    axis inner = arrays.outer_to_inner[AXES];
    segment part = own_segment(inner.length);
    long from = arrays.source_offset, to = arrays.target_offset, rest = part.row;
    for (int a = AXES - 1; a >= 0; a--) {
        axis outer = arrays.outer_to_inner[a];
        long position = rest % outer.length;
        rest /= outer.length;
        from += position * outer.source_step;
        to += position * outer.target_step;
    }
    uint outside = 0;
    FOR_EACH_COLUMN(x, part) {
        long read_at = from + x * inner.source_step, write_at = to + x * inner.target_step;
#ifdef LOWEST
        float rounded = rint(READ(read_at));
        outside += !(rounded >= LOWEST && rounded < ABOVE_HIGHEST);
        // Drivers disagree at and beyond the limits, so those cases are spelled out.
        target[write_at] = isnan(rounded)             ? 0
                           : rounded >= ABOVE_HIGHEST ? SATURATING(TARGET)(ULONG_MAX)
                                                      : (TARGET)fmax(rounded, LOWEST);
#else
        WRITE(write_at, READ(read_at));
#endif
#if TARGET_IS_COMPLEX
        WRITE(write_at + 1, SOURCE_IS_COMPLEX ? READ(read_at + 1) : 0);
#endif
    }
    if (outside) {
        uint before = atomic_add(saturated, outside);
        if (before + outside < before) atomic_inc(saturated + 1);
    }
}
