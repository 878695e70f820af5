// For passes over the frames of packed arrays; see `over_frames` in passes.py.

#define FOR_EACH_PLACE(at, frame_size) \
    segment part = own_segment(frame_size); \
    FOR_EACH_VOXELS(x, part) \
        for (place at = place_in(part, part.row * frame_size, x, part.row); at.end; at.end = 0)

typedef struct {
    long z, y, x;
} triple;
