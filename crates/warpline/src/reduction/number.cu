// Combines buffers without gaps into a column-major region, in their order. The operation is 0 for a
// sum, 1 for a minimum and 2 for a maximum.

const int MAX_BUFFERS = 16;

// Those that are not used come last, and are null.
struct Buffers {
    const void* at[MAX_BUFFERS];
};

template <class T, class Wrapping>
__device__ void combine(int operation, T* into, size_t pitch, const Buffers& from, size_t rows,
                        size_t count) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i >= count) return;
    T* target = into + i / rows * pitch + i % rows;
    // All loads are under way before the first is needed.
    T a = *target, values[MAX_BUFFERS];
#pragma unroll
    for (int k = 0; k < MAX_BUFFERS; k++) values[k] = from.at[k] ? ((const T*)from.at[k])[i] : a;
#pragma unroll
    for (int k = 0; k < MAX_BUFFERS; k++) {
        T b = values[k];
        if (from.at[k]) {
            a = operation == 0 ? (T)((Wrapping)a + (Wrapping)b) : operation == 1 ? min(a, b) : max(a, b);
        }
    }
    *target = a;
}

#define COMBINE(name, T, Wrapping)                                                                   \
    extern "C" __global__ void name(int operation, T* into, size_t pitch, Buffers from, size_t rows, \
                                    size_t count) {                                                  \
        combine<T, Wrapping>(operation, into, pitch, from, rows, count);                             \
    }

COMBINE(combine_f32, float, float)
COMBINE(combine_f64, double, double)
COMBINE(combine_i32, int, unsigned)
COMBINE(combine_u32, unsigned, unsigned)
COMBINE(combine_i64, long long, unsigned long long)
COMBINE(combine_u64, unsigned long long, unsigned long long)
