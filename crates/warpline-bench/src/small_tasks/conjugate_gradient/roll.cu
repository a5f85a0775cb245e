// The kernel that rolls the scalars, for loops that stay on the device. One thread runs it.

extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long handle,
                                                                      unsigned int value);

// Counts the iteration, and says whether r·r is still above the target.
__device__ bool roll_and_test(double* rr, double* next, double* pq, unsigned* count, double target) {
    double residual = *next;
    *rr = residual;
    *next = *pq = 0.0;
    *count += 1;
    return residual > target;
}

extern "C" __global__ void roll_to_flag(double* rr, double* next, double* pq, unsigned* count,
                                        double target, unsigned* flag) {
    *flag = roll_and_test(rr, next, pq, count, target);
}

extern "C" __global__ void roll_to_condition(double* rr, double* next, double* pq, unsigned* count,
                                             double target, unsigned at_most,
                                             unsigned long long condition) {
    bool goes_on = roll_and_test(rr, next, pq, count, target);
    cudaGraphSetConditional(condition, goes_on && *count < at_most);
}
