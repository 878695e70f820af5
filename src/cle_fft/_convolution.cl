// The adjoint of extending an image beyond its edges, along one axis: every value in the margins
// is added to the voxel that it was copied from.

// The sum over those positions from `begin` to `end` that differ from `member` by whole periods.
INLINE float periodic_sum(global const float *line, long stride, long begin, long end, long member,
                          long period) {
    float sum = 0;
    for (long position = begin + (member - begin) % period; position < end; position += period)
        sum += line[position * stride];
    return sum;
}

// Both arrays are (outer, length, inner), and `extended` has `before` and `after` more in length.
kernel void fold_margins(long length, long inner, long before, long after, long boundary,
                         global const float *extended, global float *folded) {
    segment part = own_segment(length * inner);
    long begin = -before, end = length + after;
    extended += (part.row * (end - begin) + before) * inner;
    FOR_EACH_COLUMN(offset, part) {
        long at = offset / inner;
        global const float *line = extended + (offset - at * inner);
        float sum;
        if (at >= max(before, after) && length - 1 - at >= max(before, after))
            sum = extended[offset];  // Too far from the edges to have been copied.
        else if (boundary == BOUNDARY_NEAREST)
            sum = periodic_sum(line, inner, at ? at : begin, at < length - 1 ? at + 1 : end, at, 1);
        else if (boundary == BOUNDARY_WRAP)
            sum = periodic_sum(line, inner, begin, end, at, length);
        else
            sum = periodic_sum(line, inner, begin, end, at, 2 * length) +
                  periodic_sum(line, inner, begin, end, 2 * length - 1 - at, 2 * length);
        folded[part.row * length * inner + offset] = sum;
    }
}
