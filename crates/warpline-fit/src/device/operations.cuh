// The operations and the losses, as `model/op.rs` and `samples/loss.rs` define them.

#define INLINE __device__ __forceinline__

struct Local { float value, by_a, by_b; };

// The chain rule's product, in which a zero adjoint gives zero even if the partial is not finite.
INLINE float chain(float adjoint, float partial) { return adjoint == 0 ? 0.0f : adjoint * partial; }
INLINE float logistic(float x) { return 1 / (1 + expf(-x)); }
INLINE float sign_of(float x) { return x > 0 ? 1.0f : x < 0 ? -1.0f : 0.0f; }
INLINE Local first_if(bool is_first, float a, float b) { return is_first ? Local{a, 1, 0} : Local{b, 0, 1}; }
INLINE Local second_if(bool is_open, float b) { return is_open ? Local{b, 0, 1} : Local{0, 0, 0}; }

INLINE Local Add(float a, float b) { return {a + b, 1, 1}; }
INLINE Local Sub(float a, float b) { return {a - b, 1, -1}; }
INLINE Local Mul(float a, float b) { return {a * b, b, a}; }
INLINE Local Div(float a, float b) { return {a / b, 1 / b, -(a / b) * (1 / b)}; }
INLINE Local Pow(float a, float b) {
    const float power = powf(a, b);
    return {power, b == 0 ? 0.0f : b * powf(a, b - 1), a > 0 ? power * logf(a) : 0.0f};
}
INLINE Local Min(float a, float b) { return first_if(a <= b || a != a, a, b); }
INLINE Local Max(float a, float b) { return first_if(a >= b || a != a, a, b); }
INLINE Local Then(float a, float b) { return second_if(a > 0, b); }
INLINE Local Else(float a, float b) { return second_if(!(a > 0), b); }
INLINE Local Exp(float a, float) { return {expf(a), expf(a), 0}; }
INLINE Local Ln(float a, float) { return {logf(a), 1 / a, 0}; }
INLINE Local Sigmoid(float a, float) {
    const float s = logistic(a);
    return {s, s * (1 - s), 0};
}
INLINE Local Abs(float a, float) { return {fabsf(a), sign_of(a), 0}; }
INLINE Local Sign(float a, float) { return {sign_of(a), 0, 0}; }

struct Cost { float loss, slope, curvature; };

INLINE Cost of_error(float error, float slope) { return {error * error, 2 * error * slope, 2 * slope * slope}; }
INLINE Cost squared(float prediction, float target, float) { return of_error(prediction - target, 1); }
INLINE Cost squared_sigmoid(float prediction, float target, float scale) {
    const float s = logistic(scale * prediction);
    return of_error(s - target, scale * s * (1 - s));
}
INLINE Cost cross_entropy(float prediction, float target, float scale) {
    const float z = scale * prediction, s = logistic(z);
    const float loss = ((z > 0 ? z : 0.0f) - target * z) + log1pf(expf(-fabsf(z)));
    return {loss, scale * (s - target), scale * scale * s * (1 - s)};
}
