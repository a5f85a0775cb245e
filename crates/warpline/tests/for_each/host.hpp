// What generated kernels use of CUDA, for a C++ compiler. Blocks run one by one, the last first. The threads of a
// block are fibres, which take turns from one barrier to the next.

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(threads)
#define __shared__ static thread_local

struct Dim { unsigned x, y, z; };
static thread_local Dim threadIdx, blockIdx, blockDim, gridDim;

template <class T, class U>
T same_bits(U from) {
    T to;
    memcpy(&to, &from, sizeof to);
    return to;
}

#define __float_as_uint same_bits<unsigned>
#define __uint_as_float same_bits<float>
#define __double_as_longlong same_bits<long long>
#define __longlong_as_double same_bits<double>
#define __popcll __builtin_popcountll

#define ROUNDED(T, prefix)                               \
    inline T prefix##add_rn(T a, T b) { return a + b; }  \
    inline T prefix##sub_rn(T a, T b) { return a - b; }  \
    inline T prefix##mul_rn(T a, T b) { return a * b; }  \
    inline T prefix##div_rn(T a, T b) { return a / b; }  \
    inline T prefix##sqrt_rn(T a) { return sqrt(a); }
ROUNDED(float, __f)
ROUNDED(double, __d)

inline int __clzll(long long a) { return a ? __builtin_clzll(a) : 64; }
inline unsigned long long __brevll(unsigned long long a) {
    unsigned long long reversed = 0;
    for (int bit = 0; bit < 64; bit++) reversed = reversed << 1 | (a >> bit & 1);
    return reversed;
}

template <class T> T min(T a, T b) { return b < a || a != a ? b : a; }
template <class T> T max(T a, T b) { return b > a || a != a ? b : a; }

// The simulator runs one kernel at a time.
template <class T> T atomicAdd(T* at, T value) { return std::exchange(*at, *at + value); }
template <class T> T atomicCAS(T* at, T seen, T value) { return std::exchange(*at, *at == seen ? value : *at); }

namespace host {

const size_t STACK_BYTES = 64 << 10;

struct Fibre {
    ucontext_t context;
    bool has_ended;
    unsigned long long shuffled;
};

static thread_local Fibre *fibres, *fibre;
static thread_local ucontext_t scheduler;
static thread_local bool has_barriers;
static thread_local void (*thread)(const char* const*);
static thread_local const char* const* args;

inline void enter(unsigned number) {
    threadIdx = {number % blockDim.x, number / blockDim.x % blockDim.y, number / blockDim.x / blockDim.y};
    fibre = fibres + number;
}

inline void run_fibre() {
    thread(args);
    fibre->has_ended = true;
}

// All threads meet the same barriers. So if the first ends without one, the others need no fibres.
inline void run_block(unsigned threads, char* stacks) {
    has_barriers = false;
    for (unsigned ended = 0, round = 0; ended < threads; round++) {
        for (unsigned number = 0; number < threads; number++) {
            enter(number);
            if (number > 0 && !has_barriers) {
                run_fibre();
            } else if (round == 0) {
                fibre->has_ended = false;
                getcontext(&fibre->context);
                fibre->context.uc_stack = {stacks + number * STACK_BYTES, 0, STACK_BYTES};
                fibre->context.uc_link = &scheduler;
                makecontext(&fibre->context, run_fibre, 0);
                swapcontext(&scheduler, &fibre->context);
            } else if (fibre->has_ended) {
                continue;
            } else {
                swapcontext(&scheduler, &fibre->context);
            }
            ended += fibre->has_ended;
        }
    }
}

inline void run_grid(const size_t* grid, const unsigned* block) {
    gridDim = {(unsigned)grid[0], (unsigned)grid[1], (unsigned)grid[2]};
    blockDim = {block[0], block[1], block[2]};
    unsigned threads = block[0] * block[1] * block[2];
    fibres = (Fibre*)calloc(threads, sizeof(Fibre));
    char* stacks = (char*)malloc(threads * STACK_BYTES);
    for (size_t left = grid[0] * grid[1] * grid[2]; left-- > 0;) {
        blockIdx = {unsigned(left % grid[0]), unsigned(left / grid[0] % grid[1]), unsigned(left / grid[0] / grid[1])};
        run_block(threads, stacks);
    }
    free(stacks);
    free(fibres);
}

template <class... A>
size_t sizes_of(void (*)(A...), size_t* sizes) {
    ((*sizes++ = sizeof(A)), ...);
    return sizeof...(A);
}

template <class... A, size_t... I>
void call(void (*kernel)(A...), const char* const* args, std::index_sequence<I...>) { kernel(*(const A*)args[I]...); }
template <class... A>
void call(void (*kernel)(A...), const char* const* args) { call(kernel, args, std::index_sequence_for<A...>()); }

}  // namespace host

inline void __syncthreads() {
    host::has_barriers = true;
    swapcontext(&host::fibre->context, &host::scheduler);
}

template <class T>
T __shfl_down_sync(unsigned, T value, int lanes) {
    memcpy(&host::fibre->shuffled, &value, sizeof value);
    __syncthreads();
    if ((host::fibre - host::fibres) % 32 + lanes < 32) value = same_bits<T>(host::fibre[lanes].shuffled);
    __syncthreads();
    return value;
}

#define VISIBLE extern "C" __attribute__((visibility("default")))
#define EXPORT(kernel)                                                                          \
    VISIBLE size_t describe(size_t* sizes) { return host::sizes_of(kernel, sizes); }            \
    VISIBLE void launch(const size_t* grid, const unsigned* block, const char* const* args) {   \
        host::thread = [](const char* const* args) { host::call(kernel, args); };               \
        host::args = args;                                                                      \
        host::run_grid(grid, block);                                                            \
    }
