// Walking through two arrays whose axes may have any strides. AXES is the number of axes before the
// last; together they number the rows.

// Offsets and steps count elements.
typedef struct {
    long length, first_step, second_step;
} axis;

typedef struct {
    long first_offset, second_offset;
    axis outer_to_inner[AXES + 1];
} layout;

// Where a row starts in the first array and in the second.
INLINE long2 row_starts(const layout *arrays, long row) {
    long2 starts = (long2)(arrays->first_offset, arrays->second_offset);
    for (int a = AXES - 1; a >= 0; a--) {
        axis outer = arrays->outer_to_inner[a];
        starts += row % outer.length * (long2)(outer.first_step, outer.second_step);
        row /= outer.length;
    }
    return starts;
}
