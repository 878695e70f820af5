// The adjoint of extending an image beyond its edges, along one axis: every value in the margins
// is added to the voxel that it was copied from.

// Both arrays are (outer, length, inner), and `extended` has `before` and `after` more in length.
kernel void fold_margins(long length, long inner, long before, long after, long boundary,
                         global const float *extended, global float *folded) {
    segment part = own_segment(length * inner);
    extended += (part.row * (before + length + after) + before) * inner;
    FOR_EACH_COLUMN(offset, part) {
        long position = offset / inner;
        float sum = extended[offset];
        // Only voxels this close to an edge are ever copied.
        if (min(position, length - 1 - position) < max(before, after)) {
            for (long margin = 0; margin < before + after; margin++) {
                long copy = margin < before ? -1 - margin : length + margin - before;
                if (extended_index(copy, length, boundary) == position)
                    sum += extended[offset + (copy - position) * inner];
            }
        }
        folded[part.row * length * inner + offset] = sum;
    }
}
