// Sums, minima, maxima and histograms. All threads of a block call `begin` and `end`.

INLINE u32 thread_in_block() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
INLINE u32 block_threads() { return blockDim.x * blockDim.y * blockDim.z; }

template <class T, class Combine>
INLINE void atomic_update(T* at, T value, Combine combine) {
    typedef op::Unsigned<T> Bits;
    for (Bits seen = *(volatile Bits*)at, wanted, found;; seen = found) {
        if constexpr (op::IS_FLOAT<T>) wanted = op::to_bits(combine(op::from_bits<T>(seen), value));
        else wanted = (Bits)combine((T)seen, value);
        if (wanted == seen || (found = atomicCAS((Bits*)at, seen, wanted)) == seen) return;
    }
}

template <class T>
INLINE void atomic_add(T* at, T value) { atomicAdd((op::Unsigned<T>*)at, (op::Unsigned<T>)value); }
INLINE void atomic_add(f64* at, f64 value) { atomicAdd(at, value); }
// The instruction for `f32` flushes subnormal numbers to zero, which only shows beside a tiny value.
INLINE void atomic_add(f32* at, f32 value) {
    if (op::abs(value) > 1e-29f) atomicAdd(at, value);
    else atomic_update(at, value, [](f32 a, f32 b) { return op::add(a, b); });
}

// Combines the values of all threads in a fixed order. The first thread gets the result.
template <class T, class Combine>
INLINE T over_block(T value, Combine combine) {
    __shared__ T of_warp[8];
    for (int lanes = 16; lanes > 0; lanes /= 2) value = combine(value, __shfl_down_sync(~0u, value, lanes));
    u32 thread = thread_in_block();
    // An earlier call may still be reading.
    __syncthreads();
    if (thread % 32 == 0) of_warp[thread / 32] = value;
    __syncthreads();
    for (u32 warp = 1; thread == 0 && warp < block_threads() / 32; warp++) value = combine(value, of_warp[warp]);
    return value;
}

template <class T>
struct Total {
    T* at;
    // If this is not null, each block leaves its sum there.
    f64* partials;
};

template <class T> struct Summed { typedef T Type; };
template <> struct Summed<f32> { typedef f64 Type; };

template <class T>
struct Sum {
    typedef typename Summed<T>::Type Wide;
    Wide value = 0;

    INLINE Unit add(T more) {
        value = op::add(value, (Wide)more);
        return {};
    }

    INLINE void end(const Total<T>& total, u32 block) {
        Wide sum = over_block(value, [](Wide a, Wide b) { return op::add(a, b); });
        if (thread_in_block() > 0) return;
        if (total.partials) total.partials[block] = (f64)sum;
        else atomic_add(total.at, (T)sum);
    }
};

template <class T, bool IS_MIN>
struct Extreme {
    T value = none();

    static INLINE T none() {
        if constexpr (op::IS_FLOAT<T>) return IS_MIN ? op::infinity<T>() : -op::infinity<T>();
        else return IS_MIN ? op::GREATEST<T> : op::LEAST<T>;
    }

    static INLINE T better(T a, T b) { return IS_MIN ? op::min(a, b) : op::max(a, b); }

    INLINE Unit add(T other) {
        value = better(value, op::add(other, (T)0));
        return {};
    }

    INLINE void end(const Total<T>& total, u32) {
        auto combine = [](T a, T b) { return better(a, b); };
        T best = over_block(value, combine);
        if (thread_in_block() == 0) atomic_update(total.at, best, combine);
    }
};

template <class T> using Min = Extreme<T, true>;
template <class T> using Max = Extreme<T, false>;

template <class T>
struct Histogram {
    Slice<T> bins;
    // The block's own bins, or null.
    T* shared;

    // `NUMBER` gives each histogram of a kernel its own shared memory.
    template <usize MOST_SHARED, int NUMBER>
    INLINE void begin(const Slice<T>& all) {
        bins = all;
        shared = nullptr;
        if constexpr (MOST_SHARED > 0) {
            __shared__ T own[MOST_SHARED];
            if (all.count > MOST_SHARED) return;
            shared = own;
            for (u32 bin = thread_in_block(); bin < all.count; bin += block_threads()) own[bin] = 0;
            __syncthreads();
        }
    }

    INLINE Unit add(usize bin, T amount, u32& fault, u32 code) {
        if (!check(bin < bins.count, fault, code)) return {};
        if (shared) atomic_add(shared + bin, amount);
        else atomic_add(bins.at + bin, amount);
        return {};
    }

    INLINE void end(const Slice<T>& all) {
        if (!shared) return;
        __syncthreads();
        for (u32 bin = thread_in_block(); bin < all.count; bin += block_threads()) {
            if (shared[bin] != 0) atomic_add(all.at + bin, shared[bin]);
        }
    }
};

