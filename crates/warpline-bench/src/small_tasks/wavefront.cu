// One warp that lasts `cycles`. It reads first and writes last, so a missing dependency shows in the
// result. It counts cycles because the global timer ticks too seldom.
extern "C" __global__ void sweep(unsigned* tile, const unsigned* left, const unsigned* up,
                                 long long cycles) {
    long long began = clock64();
    unsigned i = threadIdx.x;
    // The compiler keeps volatile accesses on their side of the wait.
    const volatile unsigned *early_left = left, *early_up = up;
    volatile unsigned* late_tile = tile;
    unsigned value = 3 * late_tile[i] + 5 * early_left[i] + 7 * early_up[i] + 1;
    while (clock64() - began < cycles) {}
    late_tile[i] = value;
}
