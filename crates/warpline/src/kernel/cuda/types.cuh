// The types of a kernel. Those in a frame have the layout that `frame.rs` describes.

#define INLINE __device__ __forceinline__

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64, usize;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64, isize;
typedef float f32;
typedef double f64;

struct Unit {};

// A thread cannot unwind. It keeps the code of its first fault, and goes on with harmless values.
INLINE bool check(bool condition, u32& fault, u32 code) {
    if (!condition && !fault) fault = code;
    return condition;
}

template <class T, usize N>
struct Array {
    T at[N];

    static INLINE Array of(const T& value) {
        Array all;
        for (usize i = 0; i < N; i++) all.at[i] = value;
        return all;
    }
};

template <class T>
struct Slice {
    T* at;
    usize count;

    Slice() = default;
    template <class U, usize N>
    INLINE Slice(const Array<U, N>& array) : at((T*)array.at), count(N) {}
    template <class U>
    INLINE Slice(const Slice<U>& other) : at(other.at), count(other.count) {}
};

template <class T, usize N>
INLINE usize len(const Array<T, N>&) { return N; }
template <class T>
INLINE usize len(const Slice<T>& slice) { return slice.count; }

template <class T, int D>
struct Placement {
    usize strides[D - 1];
    T* at;

    INLINE usize offset(const Array<usize, D>& index) const {
        usize sum = index.at[D - 1];
#pragma unroll
        for (int axis = 0; axis < D - 1; axis++) sum += index.at[axis] * strides[axis];
        return sum;
    }

    // The same in one instruction for each axis. The strides in bytes, and their coordinates, must fit 32 bits.
    INLINE T* narrow(const Array<usize, D>& index) const {
        const char* address = (const char*)(at + index.at[D - 1]);
#pragma unroll
        for (int axis = D - 2; axis >= 0; axis--) address += (u64)(u32)index.at[axis] * (u32)(strides[axis] * sizeof(T));
        return (T*)address;
    }
};

template <class T>
struct Placement<T, 1> {
    T* at;

    INLINE usize offset(const Array<usize, 1>& index) const { return index.at[0]; }
    INLINE T* narrow(const Array<usize, 1>& index) const { return at + index.at[0]; }
};

template <class T, int D>
struct View : Placement<const T, D> {
    Array<usize, D> start, count, whole;

    INLINE Array<usize, D> shape() const { return whole; }
};

// The address of an element within the safe bounds.

template <class A>
INLINE auto unchecked(const A& input, usize index) { return input.at + index; }
template <class T, int D>
INLINE const T* unchecked(const View<T, D>& view, const Array<usize, (usize)D>& index) { return view.narrow(index); }

// Where an element lies from `at`, with a check.

template <class A>
INLINE usize offset(const A& array, usize index, u32& fault, u32 code) {
    return check(index < len(array), fault, code) ? index : 0;
}

template <class T, int D>
INLINE usize offset(const View<T, D>& view, const Array<usize, (usize)D>& index, u32& fault, u32 code) {
    bool is_inside = true;
#pragma unroll
    for (int axis = 0; axis < D; axis++) is_inside &= index.at[axis] - view.start.at[axis] < view.count.at[axis];
    return check(is_inside, fault, code) ? view.offset(index) : view.offset(view.start);
}

template <class T>
INLINE usize offset(const View<T, 1>& view, usize index, u32& fault, u32 code) {
    return offset(view, Array<usize, 1>{{index}}, fault, code);
}

// The values of a `for` loop. There may be 2^64, so it counts those after the first.
template <class T>
struct Range {
    u64 first, step, others;
    bool any;

    INLINE Range rev() const { return {first + others * step, 0 - step, others, any}; }

    INLINE Range step_by(usize every, u32& fault, u32 code) const {
        if (!check(every > 0, fault, code)) return {0, 0, 0, false};
        return {first, step * every, others / every, any};
    }

    // How many times `next` is to be called before the loop looks for a fault.
    INLINE u32 take_some() {
        const u32 MOST = 1024;
        any = others >= MOST;
        u32 count = any ? MOST : (u32)others + 1;
        others -= count;
        return count;
    }

    INLINE T next() {
        T value = (T)first;
        first += step;
        return value;
    }
};

template <class T>
INLINE Range<T> range(T start, T end, bool is_closed) {
    return {(u64)start, 1, (u64)end - (u64)start - !is_closed, is_closed ? start <= end : start < end};
}

