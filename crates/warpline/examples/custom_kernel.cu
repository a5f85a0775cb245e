// One time step of heat flowing round a ring of n cells.
//
// The kernel is extern "C" so that it is found by its name, and includes no header so that it
// compiles with no CUDA toolkit.
extern "C" __global__ void diffuse(const double* now, double* next, double rate, size_t n) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i < n) next[i] = now[i] + rate * (now[(i + n - 1) % n] - 2 * now[i] + now[(i + 1) % n]);
}
