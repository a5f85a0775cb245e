// A column for each sample of a window: its derivatives, times the root of its curvature. The
// matrix has LANES columns for each warp of the grid, and those without a sample are zeros.

extern "C" __global__ void __launch_bounds__(THREADS)
jacobian(const unsigned* __restrict__ image, Window window, u64 key, const Term* __restrict__ dictionary,
       const double* __restrict__ weights, Sizes sizes, double* matrix, u64 pitch) {
    const Tables tables(dictionary, weights, sizes);
    const u64 index = (u64)blockIdx.x * ROUND + threadIdx.x / 32;
    double* columns = matrix + index * LANES * pitch;
    for (unsigned lane = 0; lane < LANES; lane++) {
        for (unsigned i = threadIdx.x % 32; i < sizes.weights; i += 32) columns[lane * pitch + i] = 0;
    }
    __syncthreads();
    if (index >= window.len) return;

    Sample sample = {};
    const Code* codes = evaluate<true>(image, share_entry(*find_entry(image, window, key, index), 0), tables, sizes, sample);
    // Rows may share a weight, so one thread writes all of a column.
    if (threadIdx.x % 32 >= LANES) return;
    double* column = columns + threadIdx.x % LANES * pitch;
#pragma unroll
    for (unsigned row = 0; row < ROWS; row++) {
#pragma unroll 1
        for (unsigned i = 0; i < sample.lens[row]; i++, codes += LANES) {
            const Term term = tables[*codes];
            column[term.key / 2] += chain(term.coefficient, sample.adjoints[row].x);
            if (term.key % 2) column[term.key / 2 + 1] += chain(term.coefficient, sample.adjoints[row].y);
        }
    }
}
