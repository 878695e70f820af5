// The stages that see only the spectrum.

INLINE void transform_block(stage s, block b, const direction way) {
    int passes = count_passes(s), steps = way == THERE_AND_BACK ? 2 * passes - 1 : passes;
    FOR_EACH_STEP(steps,
        bool is_back = way == INVERSE || (way == THERE_AND_BACK && step >= passes);
        direction own_way = is_back ? INVERSE : step == passes - 1 ? way : FORWARD;
        make_pass(s, b, is_back ? steps - 1 - step : step, own_way, step == 0, step == steps - 1))
}

KERNEL void forward_stage(STAGE_PARAMETERS) { transform_block(STAGE(given), OWN_BLOCK, FORWARD); }

KERNEL void inverse_stage(STAGE_PARAMETERS) { transform_block(STAGE(given), OWN_BLOCK, INVERSE); }

// The last stage: forward, times the kernel's spectrum or its conjugate, and back.
KERNEL void product_stage(STAGE_PARAMETERS, global const float2 *response, float imaginary_sign) {
    block b = OWN_BLOCK;
    b.response = response;
    b.imaginary_sign = imaginary_sign;
    transform_block(STAGE(given), b, THERE_AND_BACK);
}
