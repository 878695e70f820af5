// Fetching memory into the cache while a transform computes, so that neither waits for the other.

// Main memory delivers a burst in about the time of this many butterflies.
#define BURST_BYTES 512
#define BUTTERFLIES_PER_BURST 4

// What will be needed next: bursts from `at` up to `end`, which start `stride` bytes apart.
typedef struct {
    global const char *at, *end;
    long stride;
} lookahead;

INLINE lookahead towards(global const void *start, long bytes) {
    return (lookahead){start, (global const char *)start + bytes, BURST_BYTES};
}

INLINE void fetch_burst(lookahead *ahead) {
    if (ahead->at >= ahead->end) return;
    UNROLLED(BURST_BYTES / 64, PREFETCH(ahead->at + 64 * j))
    ahead->at += ahead->stride;
}
