// The sum of the shards' buffers, taken in their order.

extern "C" __global__ void
sum_buffers(const double* __restrict__ shards, size_t count, double* __restrict__ sum, size_t len) {
    const size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i >= len) return;
    double total = 0;
#pragma unroll 16
    for (size_t shard = 0; shard < count; shard++) total += shards[shard * len + i];
    sum[i] = total;
}
