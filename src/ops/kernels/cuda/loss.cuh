// Each loss is added to `loss`, and leaves its gradient in `slopes`.
#include "common.cuh"

// A warp takes a position.
KERNEL policy_loss(float *loss, float *slopes, Array logits, const float *target, const uint *ends,
                   uint is_mass) {
    Span span(ends, blockIdx.x);
    float normaliser = normaliser_of(logits, span), total = 0, sum = 0;
    for (uint at = span.start + lane(); at < span.end; at += WARP) {
        float surprise = normaliser - logits.get(at);
        total += target[at];
        sum += target[at] * (is_mass ? expf(-surprise) : surprise);
    }
    total = sum_lanes(total), sum = sum_lanes(sum);
    for (uint at = span.start + lane(); at < span.end; at += WARP) {
        float policy = expf(logits.get(at) - normaliser);
        slopes[at] = is_mass ? policy * (target[at] - sum) : policy * total - target[at];
    }
    if (lane() == 0) atomicAdd(loss, sum);
}

// A target that is not a number stands for none.
KERNEL value_loss(float *loss, float *slopes, Array values, const float *targets, uint is_logistic) {
    uint at = thread_number();
    float term = 0;
    if (at < values.len) {
        float x = values.get(at), target = targets[at];
        if (isnan(target)) {
            slopes[at] = 0;
        } else if (is_logistic) {
            term = fmaxf(x, 0) + log1pf(expf(-fabsf(x))) - x * target;
            slopes[at] = sigmoid(x) - target;
        } else {
            term = (x - target) * (x - target);
            slopes[at] = 2 * (x - target);
        }
    }
    term = sum_lanes(term);
    if (lane() == 0) atomicAdd(loss, term);
}
