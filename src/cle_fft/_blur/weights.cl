// `offsets` is null unless the weights are stored without repeated rows; see short_planes.py.

#define BLOCK_BITS 10

INLINE voxels read_weights(global const float *weights, global const long *offsets, place at) {
    if (offsets) at.index += offsets[(at.index + at.begin) >> BLOCK_BITS];
    return read_ahead(weights, at);
}
