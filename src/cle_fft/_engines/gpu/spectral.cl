// The stages that see only the spectrum.

KERNEL void forward_stage(STAGE_PARAMETERS) {
    FIND_STAGE_AND_BLOCK;
    FOR_EACH_STEP(PASSES, MAKE_PASS(step, FORWARD, step == 0, step == PASSES - 1))
}

KERNEL void inverse_stage(STAGE_PARAMETERS) {
    FIND_STAGE_AND_BLOCK;
    FOR_EACH_STEP(PASSES, MAKE_PASS(PASSES - 1 - step, INVERSE, step == 0, step == PASSES - 1))
}

// The last stage: forward, times the kernel's spectrum or its conjugate, and back.
KERNEL void product_stage(STAGE_PARAMETERS, global const float2 *otf, float imaginary_sign) {
    FIND_STAGE_AND_BLOCK;
    b.otf = otf;
    b.imaginary_sign = imaginary_sign;
    const int turn = PASSES - 1;
    FOR_EACH_STEP(2 * turn + 1,
        MAKE_PASS(step > turn ? 2 * turn - step : step,
                  step < turn ? FORWARD : step > turn ? INVERSE : THERE_AND_BACK,
                  step == 0, step == 2 * turn))
}
