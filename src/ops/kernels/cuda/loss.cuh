// Each loss is added to `loss`, and leaves its gradient in `slopes`.
#include "common.cuh"

enum Measure : uint { CROSS_ENTROPY, MASS, ENTROPY };

// A warp takes a position. `caps` may be absent.
KERNEL policy_loss(float *loss, float *slopes, Array logits, const float *target, const uint *ends,
                   Measure measure, const float *caps) {
    Span span(ends, blockIdx.x);
    float normaliser = normaliser_of(logits, span), total = 0, sum = 0;
    // Entropy is the mass of each action's own surprise.
    auto mark = [&](uint at, float surprise) { return measure == ENTROPY ? surprise : target[at]; };
    for (uint at = span.start + lane(); at < span.end; at += WARP) {
        float surprise = normaliser - logits.get(at);
        total += mark(at, surprise);
        sum += mark(at, surprise) * (measure == CROSS_ENTROPY ? surprise : expf(-surprise));
    }
    total = sum_lanes(total), sum = sum_lanes(sum);
    bool is_capped = caps && caps[blockIdx.x] < sum;
    for (uint at = span.start + lane(); at < span.end; at += WARP) {
        float surprise = normaliser - logits.get(at), policy = expf(-surprise);
        float slope = measure == CROSS_ENTROPY ? policy * total - target[at] : policy * (mark(at, surprise) - sum);
        slopes[at] = is_capped ? 0 : slope;
    }
    if (lane() == 0) atomicAdd(loss, is_capped ? caps[blockIdx.x] : sum);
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
