// Finding and evaluating a block of samples, which `fold/block.rs` describes.
//
// A warp takes one block. Two of its threads share each sample: they take turns at the terms of a
// row, and both run the program. The warps of a thread block make a *round*.

#define LANES 16
#define ROUND 8
#define THREADS (32 * ROUND)
#define WARP 0xffffffffu
// The terms that a thread loads before it uses any. Many rows would take long to compile that way.
#define AT_ONCE (ROWS <= 8 ? 4 : 1)

typedef unsigned long long u64;

struct Entry { u64 at; unsigned program, len; };
struct __align__(8) Term { unsigned key; float coefficient; };
struct Window { u64 first, count, from, len, done, key_mask; };
struct Sizes { unsigned weights, codes, longest_block; float scale, largest_coefficient; };

#if WIDE
typedef Term Code;
#else
typedef unsigned short Code;
#endif

// As in `samples/selection.rs`. There are fewer than 2^32 blocks, so the low words suffice.
INLINE unsigned shuffled(unsigned index, unsigned count, u64 key) {
    if (key == 0 || count < 2) return index;
    const unsigned bits = 32 - __clz(count - 1);
    do {
#pragma unroll
        for (unsigned round = 0; round < 4; round++) {
            const unsigned turn = 16 * round + 1;
            index = (index + (unsigned)(key >> turn | key << (64 - turn))) * 0x7f4a7c15u;
            index &= ~0u >> (32 - bits);
            index ^= index >> (bits + 1) / 2;
        }
    } while (index >= count);
    return index;
}

// `index` counts from the window's start, and may lie beyond its end. Null beyond the last block.
INLINE const uint4* find_entry(const unsigned* image, const Window& window, u64 key, u64 index) {
    if (window.from + index >= window.count) return nullptr;
    return (const uint4*)image + window.first + shuffled(window.from + index, window.count, key & window.key_mask);
}

// The entry that one thread of the warp has loaded.
INLINE Entry share_entry(uint4 loaded, unsigned thread) {
    const u64 low = __shfl_sync(WARP, loaded.x, thread), high = __shfl_sync(WARP, loaded.y, thread);
    return {high << 32 | low, __shfl_sync(WARP, loaded.z, thread), __shfl_sync(WARP, loaded.w, thread)};
}

struct Constants {
    const unsigned* masks;
    const float* values;

    INLINE void begin(unsigned count) { values = (const float*)masks + (count + 31) / 32; }

    INLINE float next(unsigned index) {
        const bool differs = masks[index / 32] >> index % 32 & 1;
        const float value = values[differs ? threadIdx.x % LANES : 0];
        values += differs ? LANES : 1;
        return value;
    }
};

struct Sample {
    unsigned lens[ROWS];
    float2 adjoints[ROWS];
    float loss, weight;

    // Returns the output's adjoint. For the Jacobian that is the root of the curvature, so that
    // `JᵀJ` includes the curvature.
    template <bool JACOBIAN> INLINE float evaluate_loss(float prediction, float target, float own_weight, float scale) {
        const Cost cost = LOSS(prediction, target, scale);
        weight = own_weight;
        loss = chain(weight, cost.loss);
        return JACOBIAN ? sqrtf(chain(weight, cost.curvature)) : chain(weight, cost.slope);
    }
};

template <bool JACOBIAN> INLINE void run(unsigned, Constants, const float2 (&)[ROWS], float, Sample&);

extern __shared__ uint4 shared[];

// What a thread block reads again and again. If STAGED, it copies that to shared memory: a block
// for each warp, the dictionary and the weights.
struct Tables {
    const Term* dictionary;
#if STAGED
    const float* weights;
    int* rest;
#else
    const double* weights;
#endif

    // The caller synchronises.
    INLINE Tables(const Term* all_codes, const double* all_weights, const Sizes& sizes) {
#if STAGED
        Term* own_codes = (Term*)(shared + ROUND * sizes.longest_block / 4);
        float* own_weights = (float*)(own_codes + sizes.codes);
        // All loads of a batch come before its stores, so that they are in flight together.
        for (unsigned first = threadIdx.x; first < max(sizes.codes, sizes.weights); first += 8 * THREADS) {
            Term some_codes[8];
            double some_weights[8];
#pragma unroll
            for (unsigned k = 0, i = first; k < 8; k++, i += THREADS) {
                some_codes[k] = all_codes[i < sizes.codes ? i : 0];
                some_weights[k] = all_weights[i < sizes.weights ? i : 0];
            }
#pragma unroll
            for (unsigned k = 0, i = first; k < 8; k++, i += THREADS) {
                if (i < sizes.codes) own_codes[i] = some_codes[k];
                if (i < sizes.weights) own_weights[i] = some_weights[k];
            }
        }
        dictionary = own_codes, weights = own_weights, rest = (int*)(own_weights + sizes.weights);
#else
        dictionary = all_codes, weights = all_weights;
#endif
    }

    INLINE Term operator[](Code code) const {
#if WIDE
        return code;
#else
        return dictionary[code];
#endif
    }

    // This thread's next terms of a row, which has some from `first` on. The rest are padding.
    INLINE void load(Term (&terms)[AT_ONCE], const Code* row, unsigned first, unsigned len) const {
#pragma unroll
        for (unsigned k = 0, i = first + threadIdx.x / LANES % 2; k < AT_ONCE; k++, i += 2) {
            terms[k] = (*this)[row[(i < len ? i : first) * LANES]];
            if (i >= len) terms[k].coefficient = 0;
        }
    }
};

// Evaluates a warp's block into `sample`, which starts as zeros. Returns the lane's first code.
template <bool JACOBIAN>
INLINE const Code* evaluate(const unsigned* image, Entry entry, const Tables& tables, const Sizes& sizes, Sample& sample) {
    const unsigned lane = threadIdx.x % LANES;
#if STAGED
    uint4* copy = shared + threadIdx.x / 32 * (sizes.longest_block / 4);
    for (unsigned first = threadIdx.x % 32, len = entry.len / 4; first < len; first += 8 * 32) {
        uint4 some[8];
#pragma unroll
        for (unsigned k = 0, i = first; k < 8; k++, i += 32) some[k] = ((const uint4*)(image + entry.at))[i < len ? i : first];
#pragma unroll
        for (unsigned k = 0, i = first; k < 8; k++, i += 32) {
            if (i < len) copy[i] = some[k];
        }
    }
    __syncwarp();
    const unsigned* words = (const unsigned*)copy;
#else
    const unsigned* words = image + entry.at;
#endif
    const unsigned rows = words[1];
    const Code *const first = (const Code*)(words + words[0]) + lane, *codes = first;
    float2 sums[ROWS];
    bool has_terms[ROWS];
#pragma unroll
    for (unsigned row = 0; row < ROWS; row++) {
        const unsigned len = sample.lens[row] = row < rows ? words[2 + row] : 0;
        has_terms[row] = len > 0 && tables[*codes].coefficient != 0;
        float2 sum = {0, 0};
#pragma unroll 1
        for (unsigned i = 0; i < len; i += 2 * AT_ONCE) {
            Term terms[AT_ONCE];
            tables.load(terms, codes, i, len);
#pragma unroll
            for (const Term& term : terms) {
                // A row of scalars gets a second half that nothing reads.
                sum.x += term.coefficient * (float)tables.weights[term.key / 2];
                sum.y += term.coefficient * (float)tables.weights[(term.key + 1) / 2];
            }
        }
        sums[row] = {sum.x + __shfl_xor_sync(WARP, sum.x, LANES), sum.y + __shfl_xor_sync(WARP, sum.y, LANES)};
        codes += len * LANES;
    }
    run<JACOBIAN>(entry.program, Constants{words + 2 + rows, nullptr}, sums, sizes.scale, sample);
    // The adjoint of an empty row reaches no weight, and may not be finite.
#pragma unroll
    for (unsigned row = 0; row < ROWS; row++) {
        if (!has_terms[row]) sample.adjoints[row] = {0, 0};
    }
    return first;
}
