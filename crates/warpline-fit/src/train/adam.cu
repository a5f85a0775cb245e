// One step of AdamW. A block takes 16 weights, and sums the shards' buffers in 32 slices.

#define WIDTH 16
#define SLICES 32
#define TOTALS 2

struct Step { size_t index; double decay; };
struct StepRate { double rate, corrections[2]; };
struct WeightLimits { double start, low, high; };
struct Scale { double ridge, rate; };

extern "C" __global__ void __launch_bounds__(WIDTH * SLICES, 1)
adam(Step step, const double* __restrict__ shards, size_t count, const StepRate* __restrict__ step_rates,
     const WeightLimits* __restrict__ limits, const Scale* __restrict__ scales, double* weights,
     double* moments, double* epoch, size_t n) {
    __shared__ double sums[SLICES][WIDTH + TOTALS];
    const unsigned x = threadIdx.x, slice = threadIdx.y;
    const size_t wanted = blockIdx.x * (size_t)WIDTH + x, i = wanted < n ? wanted : n - 1;

    // These come from memory while the sums do.
    const StepRate step_rate = step_rates[step.index];
    const WeightLimits limit = limits[i];
    const Scale scale = scales[i];
    const double weight = weights[i], old_m = moments[2 * i], old_v = moments[2 * i + 1];

    double sum = 0, total = 0;
    for (size_t first = slice; first < count; first += 4 * SLICES) {
        // All loads come before the additions, so that they are in flight together.
        double2 some[4];
#pragma unroll
        for (size_t k = 0, shard = first; k < 4; k++, shard += SLICES) {
            const double* buffer = shards + (shard < count ? shard : first) * (TOTALS + n);
            some[k] = {buffer[TOTALS + i], buffer[x % TOTALS]};
        }
#pragma unroll
        for (size_t k = 0, shard = first; k < 4; k++, shard += SLICES) {
            sum += shard < count ? some[k].x : 0;
            total += shard < count ? some[k].y : 0;
        }
    }
    sums[slice][x] = sum;
    if (x < TOTALS) sums[slice][WIDTH + x] = total;
    __syncthreads();
    if (slice != 0 || wanted >= n) return;

    double loss = 0, batch = 0;
    sum = 0;
#pragma unroll
    for (unsigned other = 0; other < SLICES; other++) {
        sum += sums[other][x];
        loss += sums[other][WIDTH];
        batch += sums[other][WIDTH + 1];
    }
    const double gradient = (batch > 0 ? sum / batch : 0) + 2 * scale.ridge * (weight - limit.start);
    const double m = 0.9 * old_m + (1 - 0.9) * gradient;
    const double v = 0.999 * old_v + (1 - 0.999) * gradient * gradient;
    const double direction = m * step_rate.corrections[0] / (sqrt(v * step_rate.corrections[1]) + 1e-8);
    const double moved = weight - step_rate.rate * (scale.rate * direction + step.decay * weight);
    // Unlike fmin and fmax, this lets a NaN through to be found.
    weights[i] = moved < limit.low ? limit.low : moved > limit.high ? limit.high : moved;
    moments[2 * i] = m;
    moments[2 * i + 1] = v;
    if (i == 0) {
        // One thread adds, and need not wait for the old value.
        atomicAdd(epoch, loss);
        atomicAdd(epoch + 1, batch);
    }
}
