// Combines one column-major region into another. The operation is 0 for a sum, 1 for a minimum
// and 2 for a maximum.

#define COMBINE(name, T, Wrapping)                                                        \
    extern "C" __global__ void name(int operation, T* into, size_t into_pitch,            \
                                    const T* from, size_t from_pitch, size_t rows,        \
                                    size_t count) {                                       \
        size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;                         \
        if (i >= count) return;                                                           \
        T& a = into[i / rows * into_pitch + i % rows];                                    \
        T b = from[i / rows * from_pitch + i % rows];                                     \
        a = operation == 0 ? (T)((Wrapping)a + (Wrapping)b)                               \
            : operation == 1 ? min(a, b)                                                  \
                             : max(a, b);                                                 \
    }

COMBINE(combine_f32, float, float)
COMBINE(combine_f64, double, double)
COMBINE(combine_i32, int, unsigned)
COMBINE(combine_u32, unsigned, unsigned)
COMBINE(combine_i64, long long, unsigned long long)
COMBINE(combine_u64, unsigned long long, unsigned long long)
