// Warpline's task runtime for C++20: owning handles, lambdas, spans and exceptions over warpline.h.
// docs/languages/cpp.md is the guide.
//
// SPDX-License-Identifier: MIT OR Apache-2.0

#pragma once

#include <array>
#include <cstdio>
#include <exception>
#include <memory>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "warpline.h"

// What a cudaStream_t points to.
struct CUstream_st;

namespace warpline {

// ---- Errors -------------------------------------------------------------------------------------

struct Error : std::runtime_error {
    Error(warpline_status code, const char *message, std::exception_ptr thrown)
        : std::runtime_error(message), status(code), cause(std::move(thrown)) {}

    warpline_status status;
    // What the body of a failed task threw, if anything.
    std::exception_ptr cause;
};

namespace detail {

template <class T> void destroy(void *object) { delete static_cast<T *>(object); }

inline int fail(const char *message) noexcept {
    auto *thrown = new (std::nothrow) std::exception_ptr(std::current_exception());
    return warpline_fail_with(message, thrown, destroy<std::exception_ptr>);
}

// Runs a callback's code, so that no exception reaches the library.
template <class F> int contain(F &&code) noexcept {
    try {
        code();
        return 0;
    } catch (const std::exception &error) {
        return fail(error.what());
    } catch (...) {
        return fail("it threw something that is not a std::exception");
    }
}

} // namespace detail

// Throws unless a function of warpline.h has succeeded.
inline void check(warpline_status status) {
    if (status == WARPLINE_OK) return;
    auto *cause = static_cast<std::exception_ptr *>(warpline_error_cause(detail::destroy<std::exception_ptr>));
    throw Error(status, warpline_error_message(), cause ? *cause : nullptr);
}

// ---- Handles ------------------------------------------------------------------------------------

// Owns a handle, and converts to it. Copies share it, and the last one releases it.
template <class Handle, warpline_status (*release)(Handle)> class Shared {
public:
    Shared() = default;
    explicit Shared(Handle handle) : owner_(std::make_shared<Owner>(handle)) {}

    // Calls a function of warpline.h whose last argument gets the handle.
    template <class F, class... Arguments> static Shared from(F create, Arguments... arguments) {
        Handle handle{};
        check(create(arguments..., &handle));
        return Shared(handle);
    }

    operator Handle() const { return owner_ ? owner_->handle : Handle{}; }

private:
    struct Owner {
        explicit Owner(Handle owned) : handle(owned) {}
        ~Owner() { release(handle); }
        Handle handle;
    };
    std::shared_ptr<Owner> owner_;
};

using Buffer = Shared<warpline_buffer, warpline_buffer_release>;
using Endpoint = Shared<warpline_endpoint, warpline_endpoint_release>;

struct Kernel : Shared<warpline_kernel, warpline_kernel_release> {
    // The extern "C" function `name` of some CUDA C, which NVRTC compiles.
    Kernel(const char *name, const char *source) : Shared(from(warpline_kernel_from_source, name, source)) {}
    // The same of PTX, a cubin or a fat binary.
    Kernel(const char *name, std::span<const std::byte> image)
        : Shared(from(warpline_kernel_from_image, name, image.data(), image.size())) {}
};

template <class T> class Reduction : public Shared<warpline_reduction, warpline_reduction_release> {
public:
    static Reduction sum() { return Reduction(warpline_sum_of(number())); }
    static Reduction min() { return Reduction(warpline_min_of(number())); }
    static Reduction max() { return Reduction(warpline_max_of(number())); }

    // `combine(a, b)` returns the two merged. It must be associative and commutative.
    template <class F> Reduction(const T &identity, F combine)
        : Shared(from(warpline_reduction_create, &identity, sizeof(T), merge<F>, new F(std::move(combine)),
                      detail::destroy<F>)) {}

private:
    explicit Reduction(warpline_reduction built_in) : Shared(built_in) {}

    template <class F> static int merge(void *combine, void *into, const void *other, size_t count) {
        return detail::contain([&] {
            for (size_t i = 0; i < count; i++) {
                T &element = static_cast<T *>(into)[i];
                element = (*static_cast<const F *>(combine))(element, static_cast<const T *>(other)[i]);
            }
        });
    }

    static constexpr warpline_type number() {
        static_assert(std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8),
                      "built-in reductions are for numbers of 32 and 64 bits");
        if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? WARPLINE_F32 : WARPLINE_F64;
        if (std::is_signed_v<T>) return sizeof(T) == 4 ? WARPLINE_I32 : WARPLINE_I64;
        return sizeof(T) == 4 ? WARPLINE_U32 : WARPLINE_U64;
    }
};

// ---- Data ---------------------------------------------------------------------------------------

// Column-major elements, whose columns start `pitch` elements apart. A __global__ function can take one.
template <class T> struct RegionSpan {
    T *data;
    size_t rows, cols, pitch;

#ifdef __CUDACC__
    __host__ __device__
#endif
    T &operator()(size_t row, size_t col) const { return data[col * pitch + row]; }

    template <class U> requires std::is_same_v<U, const T>
    operator RegionSpan<U>() const { return {data, rows, cols, pitch}; }
};

// One access of a task, whose bodies get a `View` for it.
template <class View> struct Access {
    warpline_access raw;
};

namespace detail {

using DataHandle = Shared<warpline_data, warpline_data_release>;

template <class T> warpline_view view_of(RegionSpan<T> span) {
    return WARPLINE_REGION(span.data, span.rows, span.cols, span.pitch);
}

template <class T> std::span<T> typed(const warpline_view &view, std::type_identity<std::span<T>>) {
    return {static_cast<T *>(view.data), view.rows};
}

template <class T> RegionSpan<T> typed(const warpline_view &view, std::type_identity<RegionSpan<T>>) {
    return {static_cast<T *>(view.data), view.rows, view.cols, view.pitch};
}

template <class... Views> std::tuple<Views...> typed_all([[maybe_unused]] const warpline_view *views) {
    return [&]<size_t... index>(std::index_sequence<index...>) {
        return std::tuple<Views...>(typed(views[index], std::type_identity<Views>())...);
    }(std::index_sequence_for<Views...>());
}

// What vectors and regions share. Bodies get a `Reading` or a `Writing`.
template <class T, class Reading, class Writing> class Elements : public DataHandle {
    static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= 64, "elements are copied as bytes");

public:
    Elements() = default;
    explicit Elements(DataHandle handle) : DataHandle(std::move(handle)) {}

    Access<Reading> read() const { return {{*this, WARPLINE_READ, {}}}; }
    Access<Reading> read_once() const { return {{*this, WARPLINE_READ_ONCE, {}}}; }
    Access<Writing> write() const { return {{*this, WARPLINE_WRITE, {}}}; }
    Access<Writing> update() const { return {{*this, WARPLINE_UPDATE, {}}}; }
    Access<Writing> commute() const { return {{*this, WARPLINE_COMMUTE, {}}}; }
    Access<Writing> reduce(const Reduction<T> &reduction) const { return {{*this, WARPLINE_REDUCE, reduction}}; }

    // The elements, column by column, once the tasks that write them have finished.
    std::vector<T> to_vector() const {
        warpline_view view = shape();
        std::vector<T> elements(view.rows * view.cols);
        view.data = elements.data();
        check(warpline_data_read(*this, view));
        return elements;
    }

protected:
    warpline_view shape() const {
        warpline_view view;
        check(warpline_data_shape(*this, &view));
        return view;
    }

    template <class Part> std::vector<Part> cut(size_t rows, size_t cols) const {
        auto count = [](size_t all, size_t each) { return each ? all / each + (all % each != 0) : 0; };
        std::vector<warpline_data> handles(count(shape().rows, rows) * count(shape().cols, cols));
        check(warpline_data_tiles(*this, rows, cols, handles.data(), handles.size()));
        std::vector<Part> parts;
        for (warpline_data handle : handles) parts.emplace_back(DataHandle(handle));
        return parts;
    }
};

} // namespace detail

// A vector that tasks work on. Copies refer to the same elements.
template <class T> struct Data : detail::Elements<T, std::span<const T>, std::span<T>> {
    using detail::Elements<T, std::span<const T>, std::span<T>>::Elements;

    size_t size() const { return this->shape().rows; }
    Data part(size_t first, size_t count) const {
        return Data(detail::DataHandle::from(warpline_data_part, *this, first, count, size_t{0}, size_t{1}));
    }
    std::vector<Data> chunks(size_t count) const { return this->template cut<Data>(count, 1); }
};

// A column-major matrix that tasks work on. Row-major memory is that of its transpose.
template <class T> struct Region : detail::Elements<T, RegionSpan<const T>, RegionSpan<T>> {
    using detail::Elements<T, RegionSpan<const T>, RegionSpan<T>>::Elements;

    size_t rows() const { return this->shape().rows; }
    size_t cols() const { return this->shape().cols; }
    Region part(size_t row, size_t height, size_t col, size_t width) const {
        return Region(detail::DataHandle::from(warpline_data_part, *this, row, height, col, width));
    }
    std::vector<Region> tiles(size_t height, size_t width) const { return this->template cut<Region>(height, width); }
};

// A Data or a Region in your own memory. Its end waits for the tasks on it, and leaves their results there. If one
// has failed, that throws, unless an exception is under way already.
template <class D> class [[nodiscard]] Lent : public D {
public:
    explicit Lent(const detail::DataHandle &handle) : D(handle), loan_(handle) {}
    Lent(const Lent &) = delete;
    Lent &operator=(const Lent &) = delete;

    ~Lent() noexcept(false) {
        warpline_status status = warpline_data_give_back(loan_);
        if (status == WARPLINE_NOT_ALLOWED) {
            // Tasks would go on using memory that is about to be freed.
            std::fprintf(stderr, "warpline: lent memory cannot be given back: %s\n", warpline_error_message());
            std::terminate();
        }
        if (std::uncaught_exceptions() == exceptions_) check(status);
    }

private:
    // The base may have been moved from, or assigned to.
    detail::DataHandle loan_;
    int exceptions_ = std::uncaught_exceptions();
};

// The vectors from one Runtime::upload.
template <class T> struct Collection : Shared<warpline_collection, warpline_collection_release> {
    Data<T> operator[](size_t index) const {
        return Data<T>(detail::DataHandle::from(warpline_collection_get, *this, index));
    }
};

// Data that is kept on a device for your own stream, until the last copy of this is gone.
template <class... Views> struct [[nodiscard]] Lease : Shared<warpline_lease, warpline_lease_release> {
    std::tuple<Views...> views;
};

// ---- Tasks --------------------------------------------------------------------------------------

// A launch's shape. A number converts to that many threads or a few more.
struct Shape : warpline_shape {
    Shape(size_t threads) : warpline_shape(warpline_threads(threads)) {}
    Shape(std::array<size_t, 3> blocks, std::array<unsigned, 3> threads, unsigned shared = 0)
        : warpline_shape{{blocks[0], blocks[1], blocks[2]}, {threads[0], threads[1], threads[2]}, shared} {}
};

namespace detail {

template <class T> const T &plain(const T &value) {
    static_assert(std::is_trivially_copyable_v<T>, "a kernel's arguments are copied as bytes");
    return value;
}
template <class T> T *plain(const std::span<T> &span) { return span.data(); }
template <class T> T *plain(const RegionSpan<T> &span) { return span.data; }

// The accesses of a task that is only a kernel, as its arguments name them.
template <size_t N> struct Named {
    std::array<warpline_access, N> accesses{};
    size_t count = 0;

    template <class T> warpline_argument add(const T &value) {
        static_assert(std::is_same_v<decltype(plain(value)), const T &>, "pass an access, such as x.read()");
        return WARPLINE_VALUE(plain(value));
    }
    template <class T> warpline_argument add(const Access<std::span<T>> &access) {
        accesses[count] = access.raw;
        return WARPLINE_POINTER(count++);
    }
    // A region needs its pitch, which only a GPU body knows.
    template <class T> warpline_argument add(const Access<RegionSpan<T>> &) = delete;
};

struct NoBody {};

// A launch by <<<...>>> tells of its failure only through the thread's last error.
template <class F> void checking_launches(F body) {
#ifdef __CUDACC__
    cudaGetLastError();
    body();
    cudaError_t error = cudaGetLastError();
    if (error != cudaSuccess && error != cudaErrorNotReady) throw std::runtime_error(cudaGetErrorString(error));
#else
    body();
#endif
}

} // namespace detail

// What a GPU body queues its work on. Its spans point into the device's memory.
struct Gpu {
    // The cudaStream_t, for <<<...>>> and for libraries.
    CUstream_st *stream() const {
        void *raw;
        check(warpline_gpu_stream(&raw));
        return static_cast<CUstream_st *>(raw);
    }

    // Cheaper than <<<...>>> for a short kernel. A span is passed as its pointer. Only the sizes of the
    // arguments are checked, so a `float` parameter needs 2.0f and not 2.
    template <class... Arguments> void launch(const Kernel &kernel, Shape shape, const Arguments &...arguments) const {
        [&](const auto &...values) {
            std::array<warpline_argument, sizeof...(values)> list{warpline_argument WARPLINE_VALUE(values)...};
            warpline_call call{kernel, shape, list.data(), list.size()};
            check(warpline_gpu_launch(&call));
        }(detail::plain(arguments)...);
    }
};

// A task that is being described.
template <class OnCpu, class OnGpu, class... Views>
struct [[nodiscard("a task does nothing until it is submitted")]] Task {
    // The text must last until `submit`.
    Task name(const char *text) && { return task.name = text, std::move(*this); }
    Task place(warpline_place where) && { return task.place = where, std::move(*this); }
    Task priority(int level) && { return task.priority = level, std::move(*this); }

    // The body for a CPU or a simulated device. It gets a view for each access, and fails by throwing.
    template <class F> Task<F, OnGpu, Views...> cpu(F body) && {
        static_assert(std::is_void_v<std::invoke_result_t<F &, Views...>>, "a body returns nothing");
        return {runtime, task, accesses, {std::move(body), std::move(bodies.gpu)}};
    }

    // The body for a GPU, which gets a Gpu before the views.
    template <class F> Task<OnCpu, F, Views...> gpu(F body) && {
        static_assert(std::is_void_v<std::invoke_result_t<F &, Gpu &, Views...>>, "a body returns nothing");
        return {runtime, task, accesses, {std::move(bodies.cpu), std::move(body)}};
    }

    void submit() && {
        task.accesses = accesses.data();
        task.access_count = accesses.size();
        if constexpr (!std::is_same_v<OnCpu, detail::NoBody>) task.cpu = Bodies::on_cpu;
        if constexpr (!std::is_same_v<OnGpu, detail::NoBody>) task.gpu = Bodies::on_gpu;
        if constexpr (std::is_trivially_copyable_v<Bodies> && alignof(Bodies) <= 16) {
            task.context = &bodies;
            task.context_size = sizeof bodies;
        } else {
            task.context = new Bodies(std::move(bodies));
            task.release = detail::destroy<Bodies>;
        }
        check(warpline_submit(runtime, &task));
    }

    struct Bodies {
        OnCpu cpu;
        OnGpu gpu;

        static int on_cpu(void *self, const warpline_view *views) {
            OnCpu &body = static_cast<Bodies *>(self)->cpu;
            return detail::contain([&] { std::apply(body, detail::typed_all<Views...>(views)); });
        }
        static int on_gpu(void *self, const warpline_view *views) {
            OnGpu &body = static_cast<Bodies *>(self)->gpu;
            Gpu gpu;
            auto call = [&](Views... each) { detail::checking_launches([&] { body(gpu, each...); }); };
            return detail::contain([&] { std::apply(call, detail::typed_all<Views...>(views)); });
        }
    };

    warpline_runtime runtime;
    warpline_task task;
    std::array<warpline_access, sizeof...(Views)> accesses;
    Bodies bodies;
};

struct Graph : Shared<warpline_graph, warpline_graph_release> {
    void replay(uint64_t times = 1) const { check(warpline_graph_replay(*this, times)); }
    void replay_while(const Data<uint32_t> &flag, uint64_t at_most) const {
        check(warpline_graph_replay_while(*this, flag, at_most));
    }
};

// ---- The runtime --------------------------------------------------------------------------------

class Runtime : public Shared<warpline_runtime, warpline_runtime_release> {
    using DataHandle = detail::DataHandle;
    template <class Range> using Element = std::ranges::range_value_t<Range>;

public:
    explicit Runtime(const warpline_settings &settings) : Shared(from(warpline_runtime_create, &settings)) {}
    explicit Runtime(const char *devices = "auto") : Runtime(warpline_settings{devices, 0, 0, 0, 0, false, false}) {}

    template <class T> Data<T> zeros(size_t size) const {
        return Data<T>(DataHandle::from(warpline_data_zeros, *this, sizeof(T), size, size_t{1}));
    }
    template <class T> Region<T> zeros(size_t rows, size_t cols) const {
        return Region<T>(DataHandle::from(warpline_data_zeros, *this, sizeof(T), rows, cols));
    }

    // A copy of the values.
    template <std::ranges::contiguous_range R> Data<Element<R>> data(const R &values) const {
        return Data<Element<R>>(DataHandle::from(warpline_data_copy, *this, view_of(values)));
    }
    template <class T> Region<std::remove_const_t<T>> data(RegionSpan<T> values) const {
        return Region<std::remove_const_t<T>>(DataHandle::from(warpline_data_copy, *this, detail::view_of(values)));
    }

    // Your host memory, with no copy. Tasks may write it unless it is const.
    template <std::ranges::contiguous_range R> requires std::ranges::borrowed_range<R>
    Lent<Data<Element<R>>> borrow(R &&memory) const {
        bool writable = !std::is_const_v<std::remove_reference_t<std::ranges::range_reference_t<R>>>;
        return Lent<Data<Element<R>>>(DataHandle::from(warpline_data_borrow, *this, view_of(memory), writable));
    }
    template <class T> Lent<Region<std::remove_const_t<T>>> borrow(RegionSpan<T> memory) const {
        auto handle = DataHandle::from(warpline_data_borrow, *this, detail::view_of(memory), !std::is_const_v<T>);
        return Lent<Region<std::remove_const_t<T>>>(handle);
    }

    // Your device memory, after the work that is queued on `stream`.
    template <class T> Lent<Data<T>> adopt(T *first, size_t size, CUstream_st *stream = nullptr) const {
        return Lent<Data<T>>(DataHandle::from(warpline_data_adopt, *this, WARPLINE_VECTOR(first, size), stream));
    }

    // Copies many vectors, such as those of a vector of vectors, to a device in one call.
    template <std::ranges::forward_range R>
    Collection<Element<Element<R>>> upload(const R &vectors, warpline_place place = WARPLINE_ANYWHERE) const {
        static_assert(std::ranges::borrowed_range<std::ranges::range_reference_t<const R>>, "the vectors must last");
        std::vector<warpline_view> views;
        for (const auto &vector : vectors) views.push_back(view_of(vector));
        using Result = Collection<Element<Element<R>>>;
        return {Result::from(warpline_upload_arrays, *this, views.data(), views.size(), place)};
    }

    template <class... Views> Task<detail::NoBody, detail::NoBody, Views...> task(Access<Views>... accesses) const {
        return {*this, {}, {accesses.raw...}, {}};
    }

    // Submits a task that is only a kernel. An access among the arguments is passed as its pointer.
    template <class... Arguments> void launch(const Kernel &kernel, Shape shape, const Arguments &...arguments) const {
        detail::Named<sizeof...(arguments)> named;
        std::array<warpline_argument, sizeof...(arguments)> list{named.add(arguments)...};
        warpline_task task{};
        task.accesses = named.accesses.data();
        task.access_count = named.count;
        task.call = {kernel, shape, list.data(), list.size()};
        check(warpline_submit(*this, &task));
    }

    // Runs `body` on this thread as if it were the next task.
    template <class F, class... Views> void host(F body, Access<Views>... accesses) const {
        std::array<warpline_access, sizeof...(Views)> list{accesses.raw...};
        auto call = [](void *own, const warpline_view *views) {
            return detail::contain([&] { std::apply(*static_cast<F *>(own), detail::typed_all<Views...>(views)); });
        };
        check(warpline_host(*this, list.data(), list.size(), call, &body));
    }

    template <class... Views>
    Lease<Views...> lease(warpline_device device, CUstream_st *stream, Access<Views>... accesses) const {
        std::array<warpline_access, sizeof...(Views)> list{accesses.raw...};
        std::array<warpline_view, sizeof...(Views)> views;
        auto handle = Lease<Views...>::from(warpline_lease_acquire, *this, list.data(), list.size(), device, stream,
                                            views.data());
        return {handle, detail::typed_all<Views...>(views.data())};
    }

    // Records the tasks that `submit_tasks` submits, without running them.
    template <class F> Graph record(F submit_tasks) const {
        auto call = [](void *own) { return detail::contain(*static_cast<F *>(own)); };
        return {Graph::from(warpline_graph_record, *this, +call, static_cast<void *>(&submit_tasks))};
    }

    // Waits until no task is left, and throws the earliest failure that no other call has thrown.
    void wait() const { check(warpline_wait(*this)); }

    uint64_t counter(const char *name) const {
        uint64_t count;
        check(warpline_counter(*this, name, &count));
        return count;
    }

private:
    template <class R> static warpline_view view_of(const R &range) {
        return WARPLINE_VECTOR(std::ranges::data(range), std::ranges::size(range));
    }
};

} // namespace warpline
