// The formula of a plain convolution.

#define FORMULA_PARAMETERS
#define FORMULA_ARGUMENTS

INLINE voxels apply_formula(voxels value, place at, voxels *partial_sum) { return value; }
