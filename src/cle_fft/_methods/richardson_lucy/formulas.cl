// The per-voxel formulas of non-circulant Richardson-Lucy, which every engine compiles.
//
//     x <- x * H'(M y / (Hx + s)) / H'M  =  x * (1 + H'(M (y / (Hx + s) - 1)) / H'M)
//
// The data y carries M, which is one where a voxel counts (marks.cl). s is what is left in it of the
// camera's offset (background.py).
//
// The second form transforms small residuals instead of values near one, whose rounding errors
// would add up from one iteration to the next. The constants are relative to the frame's peak.

// Rounding in the transforms is about a tenth of this.
#define MIN_PREDICTION 1e-6f
// Momentum must not push a voxel to zero, from where no factor could bring it back.
#define MIN_EXTRAPOLATION 1e-6f
// Curvature lies between -5 and 5, and is stored in a short.
#define CURVATURE_STEP (5.0f / 32767)
#define MIN_DIVISOR 0.1f

enum { IDLE, RATIO, JUDGED_RATIO, UPDATE };

// `latest` exists only with momentum; `estimate` is then the point extrapolated beyond it.
// `curvature` exists only with total variation.
#define FORMULA_PARAMETERS \
    , int formula, global const float *data, global const levels *frames, \
    global const float *estimate, global const float *inverse_weights, \
    global const long *weight_offsets, global float *latest, float momentum, \
    global const short *curvature, float regularization
#define FORMULA_ARGUMENTS \
    , formula, data, frames, estimate, inverse_weights, weight_offsets, latest, momentum, \
    curvature, regularization

INLINE voxels apply_formula(voxels value, place at, voxels *partial_sum FORMULA_PARAMETERS) {
    if (formula == IDLE) return value;
    if (formula != UPDATE) {
        voxels prediction = at_least(value + frames[at.frame].shift, MIN_PREDICTION);
        voxels measured = read_ahead(data, at);
        if (formula == JUDGED_RATIO) *partial_sum += held_out_error(prediction, measured);
        return measured < 0 ? (voxels)(0) : measured / prediction - 1;
    }

    voxels inverse_weight = absolute(read_weights(inverse_weights, weight_offsets, at));
    voxels next = read_ahead(estimate, at) * (1 + value * inverse_weight);
    if (curvature) {
        PREFETCH(curvature + at.index + at.ahead);
        voxels penalty = regularization * CURVATURE_STEP * read_shorts(curvature, at);
        next /= at_least(1 - penalty, MIN_DIVISOR);
    }
    next = next > NEGLIGIBLE ? next : (voxels)(0);
    if (!latest) return next;

    voxels ahead = next + momentum * (next - read_ahead(latest, at));
    write_voxels(latest, at, next);
    return at_least(ahead, MIN_EXTRAPOLATION);
}
