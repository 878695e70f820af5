// What a method's formulas need to read the data; see data.py.
//
// Each frame is scaled to a peak of one. A voxel that does not count is negative: MASKED, or negated
// while it is held out to judge the fit, or below MASKED while it is held out as a spike.

#define MASKED -4.0f
// Keeps dark voxels from decaying into denormal numbers, which CPUs handle slowly.
#define NEGLIGIBLE 1e-20f

// Those of one frame, in the data's units. background.py explains the first two.
typedef struct {
    float shift, start, roughness;
} levels;

// The square of how far a prediction misses the voxels that judge it, and zero elsewhere.
INLINE voxels held_out_error(voxels prediction, voxels data) {
    voxels miss = (data < 0) & (data > MASKED) ? prediction + data : (voxels)(0);
    return miss * miss;
}
