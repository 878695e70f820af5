// Fetching memory into the cache while a transform computes, so that neither waits for the other.
//
// Asking faster than main memory delivers would stall the core, so the bursts are spread evenly
// over the work at hand. That is counted in any unit that the caller likes.

#define BURST_BYTES 512

// What will be needed next: bursts from `at` up to `end`, which start `stride` bytes apart, and
// then all from `rest` up to `rest_end`.
typedef struct {
    global const char *at, *end, *rest, *rest_end;
    long stride;
    int work_per_burst, work_left;
} lookahead;

INLINE lookahead in_strides(global const void *start, int bursts, long stride,
                            global const void *rest, long bytes, long work) {
    global const char *at = start, *then = rest;
    // It aims to be done a little early.
    int work_per_burst = 0.85f * work / (bursts + bytes / BURST_BYTES + 1);
    return (lookahead){at, at + bursts * stride, then, then + bytes, stride, work_per_burst, 0};
}

INLINE lookahead towards(global const void *start, long bytes, long work) {
    return in_strides(start, 0, 0, start, bytes, work);
}

INLINE lookahead nowhere(void) { return (lookahead){0, 0, 0, 0, 0, INT_MAX / 2, INT_MAX / 2}; }

INLINE void advance(lookahead *ahead, int work) {
    if ((ahead->work_left -= work) >= 0) return;
    ahead->work_left += ahead->work_per_burst;
    global const char *burst = ahead->at;
    if (burst < ahead->end) ahead->at += ahead->stride;
    else if ((burst = ahead->rest) < ahead->rest_end) ahead->rest += BURST_BYTES;
    else return;
    UNROLLED(BURST_BYTES / 64, PREFETCH(burst + 64 * j))
}
