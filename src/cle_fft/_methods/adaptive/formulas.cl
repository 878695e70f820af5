// The per-voxel formulas of the adaptive method, which every engine compiles.
//
// It estimates u = sqrt(x + s), in which shot noise is even. s is what is left in the data y of the
// background. With v the point that momentum has led to, and W = H'M:
//
//     r = 1 + H'(M (y / H v² - 1)) / W                     Richardson-Lucy's factor
//     u = v + 4 W v (sqrt(r) - 1) / (4 W + d) - p / (4 W + d + drag)
//
// p is the gradient of the penalty and d its stiffness (penalty.cl), less the part that is free
// (evidence.py); without them this is Richardson-Lucy. The drag keeps barely seen voxels, which the
// data does not hold, from being flung about by their neighbours' penalty. The constants are
// relative to the frame's peak.

// Rounding in the transforms is about a tenth of this.
#define MIN_PREDICTION 1e-6f
// From zero, no factor could bring a voxel back. As in solver.py.
#define DARKEST 1e-8f
// A short holds the root of a weight, in these steps.
#define ROOT_STEP (8.0f / 32767)
// Lets a stencil read past both ends of its array; as in penalty.py.
#define GUARD 32

enum { IDLE, RATIO, UPDATE };

INLINE voxels read_weight(global const short *roots, place at) {
    voxels root = ROOT_STEP * read_shorts(roots, at);
    return root * root;
}

// By how many deviations a normal value falls short of its mean, given that it is at most `limit`
// deviations above it (the inverse Mills ratio), to within 0.1.
INLINE voxels shortfall(voxels limit) {
    voxels rest = at_least(1 - limit * (1 / 3.5f), 0);
    return limit > 0 ? 0.8f * rest * rest * rest : (square_root(limit * limit + 2.56f) - limit) / 2;
}

// `squares` is v², `latest` is u, and `pull` holds p before an update and the next v after it.
// Neither falls below `floor`. A value below `black` was cut off there.
// One `photon` is the unit of the variance.
#define FORMULA_PARAMETERS \
    , int formula, global const float *data, global const float *squares, \
    global const float *inverse_weights, global float *latest, global float *pull, \
    global const short *stiffness, global float *residuals, float floor, float momentum, \
    float overshoot, float drag, float black, float photon, float free_stiffness, \
    float outer_stiffness
#define FORMULA_ARGUMENTS \
    , formula, data, squares, inverse_weights, latest, pull, stiffness, residuals, floor, \
    momentum, overshoot, drag, black, photon, free_stiffness, outer_stiffness

INLINE voxels apply_formula(voxels value, place at, voxels *partial_sum FORMULA_PARAMETERS) {
    if (formula == IDLE) return value;
    if (formula == RATIO) {
        voxels measured = read_ahead(data, at), prediction = at_least(value, MIN_PREDICTION);
        voxels likely = measured;
        if (black > 0) {
            voxels deviation = square_root(prediction * photon);
            voxels below = prediction - deviation * shortfall((black - prediction) / deviation);
            likely = measured < black ? at_least(below, 0) : measured;
        }
        voxels excess = measured < 0 ? (voxels)(0) : likely / prediction - 1;
        if (residuals) write_voxels(residuals + GUARD, at, excess * prediction);
        return excess;
    }

    voxels inverse_weight = absolute(read_ahead(inverse_weights, at));
    PREFETCH(stiffness + at.index + at.ahead);
    voxels square = read_ahead(squares, at), v = square_root(square);
    voxels plain_step = square_root(square * at_least(1 + value * inverse_weight, 0)) - v;
    voxels stiff = read_weight(stiffness, at);
    // Outside the penalty's box it is zero, and `pull` still holds v.
    voxels gradient = read_ahead(pull + GUARD, at) * (stiff > 0 ? inverse_weight : (voxels)(0));
    stiff = stiff > 0 ? stiff : (voxels)(outer_stiffness);
    voxels damping = 4 + at_least(stiff * inverse_weight - free_stiffness, 0);
    voxels dragged = damping + drag * inverse_weight;
    voxels step = (4 * plain_step * dragged - gradient * damping) / (damping * dragged);

    voxels u = at_least(v + step, floor);
    v = at_least(u + momentum * (u - read_ahead(latest, at)) + overshoot * (u - v), floor);
    write_voxels(latest, at, u);
    write_voxels(pull + GUARD, at, v);
    return v * v;
}
