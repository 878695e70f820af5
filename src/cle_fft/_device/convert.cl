// Copies between arrays of any strides and number types.
//
// SOURCE and TARGET are the element types; a complex one is a pair of them. A TARGET that floats
// are rounded to comes with its limits, LOWEST and ABOVE_HIGHEST.

#if SOURCE_IS_HALF
#define READ(index) vload_half(index, source)
#else
#define READ(index) source[index]
#endif

#if TARGET_IS_HALF
#define WRITE(index, value) vstore_half((float)(value), index, target)
#elif TARGET_IS_BOOL
#define WRITE(index, value) target[index] = (value) != 0
#else
#define WRITE(index, value) target[index] = (TARGET)(value) * gain
#endif

#define JOINED(a, b, c) a##b##c
#define SATURATING(type) JOINED(convert_, type, _sat)

kernel void convert(global const SOURCE *source, global TARGET *target, layout arrays,
                    GAIN gain, volatile global uint *saturated) {
    axis inner = arrays.outer_to_inner[AXES];
    segment part = own_segment(inner.length);
    long2 starts = row_starts(&arrays, part.row);
    uint outside = 0;
    FOR_EACH_COLUMN(x, part) {
        long read_at = starts.x + x * inner.first_step, write_at = starts.y + x * inner.second_step;
#ifdef LOWEST
        SOURCE rounded = rint(READ(read_at));
        outside += !(rounded >= LOWEST && rounded < ABOVE_HIGHEST);
        // Drivers disagree at and beyond the limits, so those cases are spelled out.
        target[write_at] = isnan(rounded)             ? 0
                           : rounded >= ABOVE_HIGHEST ? SATURATING(TARGET)(ULONG_MAX)
                                                      : (TARGET)fmax(rounded, (SOURCE)LOWEST);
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
