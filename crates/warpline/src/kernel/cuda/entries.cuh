// The loops over a task's indices. `K` is the struct that `glue.rs` writes.

// A parameter of an entry, which is never copied.
#define GIVEN const __grid_constant__

// An output's element. Without `CHECKS`, it is within the safe bounds.
template <bool CHECKS, class P, class Index>
INLINE auto element(const P& output, const Index& index) {
    return CHECKS ? output.at + output.offset(index) : output.narrow(index);
}

// Asks the L2 cache for the element at `index` and those after it along the first axis, if the view has them.
template <int COUNT, class T, int D>
INLINE void prefetch_rows(const View<T, D>& view, const Array<usize, (usize)D>& index) {
    bool is_inside = index.at[0] + COUNT - 1 - view.start.at[0] < view.count.at[0];
#pragma unroll
    for (int axis = 0; axis < D; axis++) is_inside &= index.at[axis] - view.start.at[axis] < view.count.at[axis];
#ifdef __CUDA_ARCH__
    const T* first = view.narrow(index);
#pragma unroll
    for (int k = 0; k < COUNT && is_inside; k++) asm volatile("prefetch.global.L2 [%0];" ::"l"(first + k * view.strides[0]));
#endif
}

template <class K>
INLINE void run_checked(const typename K::Frame& frame, const typename K::Index& index,
                        typename K::Totals& totals, u32& fault) {
    typename K::Own own;
    K::template load<true>(frame, index, own);
    K::template run<true>(frame, index, own, totals, fault);
    K::template store<true>(frame, index, own);
}

template <class K>
INLINE void end_thread(const typename K::Frame& frame, typename K::Totals& totals, u32 block, u32 fault) {
    if (fault) *(volatile u32*)frame.fault = fault;
    K::end(frame, totals, block);
}

template <class K>
INLINE void run_small(const typename K::Frame& frame, u32 block) {
    typename K::Totals totals;
    K::template begin<false>(frame, totals);
    typename K::Index index;
    u32 rest = block * blockDim.x + threadIdx.x, fault = 0;
#pragma unroll
    for (int axis = K::AXES - 1; axis > 0; axis--) {
        index.at[axis] = frame.start[axis] + rest % (u32)frame.len[axis];
        rest /= (u32)frame.len[axis];
    }
    index.at[0] = frame.start[0] + rest;
    if (rest < frame.len[0]) run_checked<K>(frame, index, totals, fault);
    end_thread<K>(frame, totals, block, fault);
}

template <class K, int CAPACITY>
struct Table {
    // The block after the last of each task. Those that are not used repeat the last.
    u32 ends[32];
    typename K::Frame frames[CAPACITY];
};

template <class K, int CAPACITY>
INLINE void run_table(const Table<K, CAPACITY>& table) {
    u32 task = 0, first = 0;
#pragma unroll
    for (int earlier = 0; earlier < CAPACITY; earlier++) {
        if (blockIdx.x >= table.ends[earlier]) task = earlier + 1, first = table.ends[earlier];
    }
    if (task < CAPACITY) run_small<K>(table.frames[task], blockIdx.x - first);
}

// Positions count from the task's first index. A kernel with under three axes has the last of them.
struct Tiling {
    // How far the tiles start before the first index, along the last axis.
    usize skew;
    // How far ahead along the first axis inputs are prefetched.
    usize ahead;
    usize safe_start[3], safe_len[3], tiles[3];
};

// Runs a thread's indices in one tile: the one at `position`, and those that are `step` apart from it.
template <class K, int UNROLL, bool PREFETCHES>
INLINE void run_thread(const typename K::Frame& frame, const Tiling& tiling, const usize* position, usize step,
                       typename K::Totals& totals, u32& fault) {
    const int PADDING = 3 - K::AXES;
    typename K::Index first;
    bool is_safe = true, is_inside = true;
#pragma unroll
    for (int axis = 0; axis < K::AXES; axis++) {
        usize at = position[PADDING + axis], in_safe = at - tiling.safe_start[PADDING + axis];
        first.at[axis] = frame.start[axis] + at;
        is_safe &= in_safe < tiling.safe_len[PADDING + axis];
        if (axis == 0) is_safe &= in_safe + (UNROLL - 1) * step < tiling.safe_len[PADDING];
        else is_inside &= at < frame.len[axis];
    }
    auto index = [&](int k) {
        typename K::Index moved = first;
        moved.at[0] += k * step;
        return moved;
    };
    if (is_safe) {
        typename K::Index later = first;
        later.at[0] += tiling.ahead;
        if (PREFETCHES) K::template prefetch<UNROLL>(frame, later);
        // No store comes before a load, so all loads can be under way at once.
        typename K::Own own[UNROLL];
#pragma unroll
        for (int k = 0; k < UNROLL; k++) K::template load<false>(frame, index(k), own[k]);
#pragma unroll
        for (int k = 0; k < UNROLL; k++) K::template run<false>(frame, index(k), own[k], totals, fault);
#pragma unroll
        for (int k = 0; k < UNROLL; k++) K::template store<false>(frame, index(k), own[k]);
    } else if (is_inside) {
#pragma unroll 1
        for (int k = 0; k < UNROLL; k++) {
            typename K::Index own = index(k);
            if (own.at[0] - frame.start[0] < frame.len[0]) run_checked<K>(frame, own, totals, fault);
        }
    }
}

// Unless it `STRIDES`, each block has one tile. Only then do tiles run in order, which prefetching needs.
template <class K, int UNROLL, bool STRIDES>
INLINE void run_tiles(const typename K::Frame& frame, const Tiling& tiling) {
    typename K::Totals totals;
    K::template begin<true>(frame, totals);
    u32 fault = 0;
    usize z = K::AXES < 3 ? 0 : blockIdx.z;
    do {
        usize y = K::AXES < 2 ? 0 : blockIdx.y;
        do {
            usize x = blockIdx.x;
#pragma unroll 1
            do {
                usize position[3] = {(z * blockDim.z + threadIdx.z) * UNROLL,
                                     (y * blockDim.y + threadIdx.y) * (K::AXES == 2 ? UNROLL : 1),
                                     x * blockDim.x * (K::AXES == 1 ? UNROLL : 1) + threadIdx.x - tiling.skew};
                run_thread<K, UNROLL, !STRIDES>(frame, tiling, position, K::AXES == 1 ? 256 : 1, totals, fault);
            } while (STRIDES && !fault && (x += gridDim.x) < tiling.tiles[2]);
        } while (STRIDES && !fault && K::AXES > 1 && (y += gridDim.y) < tiling.tiles[1]);
    } while (STRIDES && !fault && K::AXES > 2 && (z += gridDim.z) < tiling.tiles[0]);
    end_thread<K>(frame, totals, blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z), fault);
}
