// The C++20 face of clsel.h: handles that release themselves, typed buffers, and exceptions for statuses.
#pragma once

#if __cplusplus < 202002L
#error "clsel.hpp needs C++20; clsel.h works with any version"
#endif

#include <clsel/clsel.h>

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace clsel {
inline namespace v1 {

class Failure : public std::runtime_error {
 public:
  Failure(clsel_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  clsel_status status() const { return status_; }

 private:
  clsel_status status_;
};

namespace detail {

inline void check(clsel_status status) {
  if (status != CLSEL_OK) throw Failure(status, clsel_message());
}

template <class T>
constexpr clsel_type type_of() {
  if constexpr (std::is_same_v<T, float>) return CLSEL_FLOAT32;
  if constexpr (std::is_same_v<T, double>) return CLSEL_FLOAT64;
  constexpr int first = sizeof(T) == 1   ? CLSEL_INT8
                        : sizeof(T) == 2 ? CLSEL_INT16
                        : sizeof(T) == 4 ? CLSEL_INT32
                                         : CLSEL_INT64;
  return std::is_integral_v<T> ? static_cast<clsel_type>(first + (std::is_unsigned_v<T> ? 1 : 0)) : CLSEL_BYTES;
}

/// How many of the C interface's elements make one T.
template <class T>
constexpr std::uint64_t units = type_of<T>() == CLSEL_BYTES ? sizeof(T) : 1;

template <class T>
using Handle = std::unique_ptr<T, void (*)(T*)>;

inline clsel_arg blank_arg(clsel_arg_kind kind) {
  clsel_arg arg{};
  arg.size = sizeof arg;
  arg.kind = kind;
  return arg;
}

}  // namespace detail

/// clsel_options with its size set and everything else at the default.
struct Options : clsel_options {
  Options() : clsel_options{} { size = sizeof(clsel_options); }
};

inline cl_device_id best_device() {
  cl_device_id device = nullptr;
  detail::check(clsel_best_device(&device));
  return device;
}

/// The selected devices of this node, best first.
inline std::vector<cl_device_id> rank_devices(const Options& options = {}, const clsel_trial* trial = nullptr) {
  std::vector<cl_device_id> devices(1024);
  std::size_t count = 0;
  detail::check(clsel_rank_devices(&options, trial, devices.size(), devices.data(), nullptr, &count));
  devices.resize(count);
  return devices;
}

class Lease {
 public:
  explicit Lease(clsel_sharing sharing = CLSEL_EXCLUSIVE, double wait_seconds = 0, std::size_t count = 0,
                 const Options& options = {}) {
    clsel_lease* lease = nullptr;
    detail::check(clsel_lease_acquire(&options, count, sharing, wait_seconds, &lease));
    handle_.reset(lease);
  }

 private:
  detail::Handle<clsel_lease> handle_{nullptr, clsel_lease_release};
};

class Convoy {
 public:
  explicit Convoy(double wait_seconds = 1e9) {
    clsel_convoy* convoy = nullptr;
    detail::check(clsel_convoy_begin(wait_seconds, &convoy));
    handle_.reset(convoy);
  }

 private:
  detail::Handle<clsel_convoy> handle_{nullptr, clsel_convoy_end};
};

class Share {
 public:
  Share(const std::string& name, std::span<const cl_device_id> devices) : count_(devices.size()) {
    clsel_share* share = nullptr;
    detail::check(clsel_share_open(name.c_str(), devices.data(), count_, &share));
    handle_.reset(share);
  }

  std::vector<std::uint64_t> split(std::uint64_t items, std::uint64_t granule = 1) {
    std::vector<std::uint64_t> counts(count_);
    detail::check(clsel_share_split(handle_.get(), items, granule, counts.data()));
    return counts;
  }

  void report(std::span<const std::uint64_t> counts, std::span<const double> seconds) {
    if (counts.size() != count_ || seconds.size() != count_)
      throw Failure(CLSEL_BAD_INPUT, "a report needs a count and a time for each device");
    detail::check(clsel_share_report(handle_.get(), counts.data(), seconds.data()));
  }

 private:
  std::size_t count_;
  detail::Handle<clsel_share> handle_{nullptr, clsel_share_close};
};

/// Names the device on which a distributed buffer lies.
struct OnDevice {
  std::size_t index = CLSEL_ALL_DEVICES;
};

/// The elements that a host function uses. It gets them as a span from the first to the last.
template <class T>
struct Elements {
  clsel_region region;

  /// The same elements of so many rows, which start `pitch` apart.
  Elements rows(std::uint64_t count, std::uint64_t pitch) const {
    Elements more = *this;
    more.region.rows = count;
    more.region.pitch = pitch * detail::units<std::remove_const_t<T>>;
    return more;
  }
  std::span<T> at(void* data) const {
    const std::uint64_t units = (std::max<std::uint64_t>(region.rows, 1) - 1) * region.pitch + region.count;
    return {static_cast<T*>(data), units / detail::units<std::remove_const_t<T>>};
  }
};

/// A matrix within a buffer; see clsel_matrix.
template <class T>
struct Matrix {
  clsel_matrix view;

  Matrix transposed() const {
    Matrix other = *this;
    other.view.transposed = view.transposed == 0 ? 1 : 0;
    return other;
  }
};

template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer(clsel_runtime* runtime, T* data, std::size_t count) : count_(count) {
    clsel_buffer* buffer = nullptr;
    detail::check(clsel_buffer_create(runtime, detail::type_of<T>(), count * detail::units<T>, data, &buffer));
    handle_.reset(buffer);
  }

  Buffer(clsel_runtime* runtime, OnDevice device, std::size_t count) : count_(count) {
    clsel_buffer* buffer = nullptr;
    detail::check(clsel_buffer_create_distributed(runtime, detail::type_of<T>(), count * detail::units<T>, device.index,
                                                  &buffer));
    handle_.reset(buffer);
  }

  /// Each waits for earlier launches. The elements are the program's until the next launch.
  std::span<const T> read() { return read(0, count_); }
  std::span<T> write() { return write(0, count_); }
  std::span<T> update() { return update(0, count_); }
  std::span<const T> read(std::size_t first, std::size_t count) { return access(CLSEL_READ, first, count); }
  std::span<T> write(std::size_t first, std::size_t count) { return access(CLSEL_WRITE, first, count); }
  std::span<T> update(std::size_t first, std::size_t count) { return access(CLSEL_UPDATE, first, count); }

  /// These copy the elements from `first` on, and so suit a distributed buffer too.
  void copy_out(std::size_t first, std::span<T> into) {
    detail::check(clsel_buffer_read(get(), first * detail::units<T>, into.size() * detail::units<T>, into.data()));
  }
  void copy_in(std::size_t first, std::span<const T> from) {
    detail::check(clsel_buffer_write(get(), first * detail::units<T>, from.size() * detail::units<T>, from.data()));
  }

  /// For `Runtime::on_host`.
  Elements<const T> reading(std::size_t first, std::size_t count) const { return {region(CLSEL_READ, first, count)}; }
  Elements<T> writing(std::size_t first, std::size_t count) const { return {region(CLSEL_WRITE, first, count)}; }
  Elements<T> updating(std::size_t first, std::size_t count) const { return {region(CLSEL_UPDATE, first, count)}; }

  /// For `gemm` and `trsm`. A leading dimension of 0 means no gaps.
  Matrix<T> row_major(std::size_t offset = 0, std::size_t leading_dimension = 0) const {
    return {{sizeof(clsel_matrix), get(), offset, leading_dimension, CLSEL_ROW_MAJOR, 0}};
  }
  Matrix<T> column_major(std::size_t offset = 0, std::size_t leading_dimension = 0) const {
    return {{sizeof(clsel_matrix), get(), offset, leading_dimension, CLSEL_COLUMN_MAJOR, 0}};
  }

  std::size_t size() const { return count_; }
  clsel_buffer* get() const { return handle_.get(); }

 private:
  clsel_region region(clsel_access how, std::size_t first, std::size_t count) const {
    return {sizeof(clsel_region), get(), how, first * detail::units<T>, count * detail::units<T>, 0, 0};
  }

  std::span<T> access(clsel_access how, std::size_t first, std::size_t count) {
    detail::check(clsel_buffer_access(get(), how, first * detail::units<T>, count * detail::units<T>));
    return {static_cast<T*>(clsel_buffer_data(get())) + first, count};
  }

  std::size_t count_;
  detail::Handle<clsel_buffer> handle_{nullptr, clsel_buffer_release};
};

/// How a launch uses a buffer, as in `read(image).slice(width).halo(1)`.
class Use {
 public:
  template <class T>
  Use(const Buffer<T>& buffer, clsel_access access) : units_(detail::units<T>) {
    arg_.buffer = buffer.get();
    arg_.access = access;
  }

  Use slice(std::uint64_t elements) const { return with(&clsel_arg::slice, elements * units_); }
  Use group_slice(std::uint64_t elements) const {
    return (arg_.rows != nullptr ? slice(0) : *this).with(&clsel_arg::group_slice, elements * units_);
  }
  Use halo(std::uint64_t slices) const { return with(&clsel_arg::halo, slices); }
  /// The halo is periodic.
  Use wrap() const {
    Use use = *this;
    use.arg_.wrap = 1;
    return use;
  }
  /// Id i owns the elements from `starts[i]` up to `starts[i + 1]`, or so many slices if a slice is given.
  template <std::integral Index>
  Use rows(const Buffer<Index>& starts) const {
    Use use = arg_.slice == 0 && arg_.group_slice == 0 ? slice(1) : *this;
    use.arg_.rows = starts.get();
    return use;
  }
  const clsel_arg& arg() const { return arg_; }

 private:
  Use with(std::uint64_t clsel_arg::*field, std::uint64_t value) const {
    Use use = *this;
    use.arg_.*field = value;
    return use;
  }

  clsel_arg arg_ = detail::blank_arg(CLSEL_ARG_BUFFER);
  std::uint64_t units_;
};

template <class T>
Use read(const Buffer<T>& buffer) {
  return {buffer, CLSEL_READ};
}
template <class T>
Use write(const Buffer<T>& buffer) {
  return {buffer, CLSEL_WRITE};
}
template <class T>
Use update(const Buffer<T>& buffer) {
  return {buffer, CLSEL_UPDATE};
}

/// The kernel only accumulates into these, as by atomics, and does not depend on the running value.
template <class T>
Use sum(const Buffer<T>& buffer) {
  return {buffer, CLSEL_SUM};
}
template <class T>
Use min(const Buffer<T>& buffer) {
  return {buffer, CLSEL_MIN};
}
template <class T>
Use max(const Buffer<T>& buffer) {
  return {buffer, CLSEL_MAX};
}

/// An argument of local memory.
struct Local {
  std::size_t bytes = 0;
};

/// One to three sizes.
struct Dims {
  Dims() = default;
  Dims(std::uint64_t x) : values{x}, count(1) {}
  Dims(std::uint64_t x, std::uint64_t y) : values{x, y}, count(2) {}
  Dims(std::uint64_t x, std::uint64_t y, std::uint64_t z) : values{x, y, z}, count(3) {}
  std::uint64_t values[3] = {};
  std::uint32_t count = 0;
};

struct Grid {
  Dims global;
  Dims local = {};
  Dims offset = {};
  clsel_split split = CLSEL_SPLIT_LAST;
};

namespace detail {

inline clsel_arg to_arg(const Use& use) { return use.arg(); }
template <class T>
inline clsel_arg to_arg(const Buffer<T>& buffer) {
  return Use(buffer, CLSEL_UNDECLARED).arg();
}
inline clsel_arg to_arg(const Local& local) {
  clsel_arg arg = blank_arg(CLSEL_ARG_LOCAL);
  arg.bytes = local.bytes;
  return arg;
}
template <class T>
inline clsel_arg to_arg(const T& value) {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>, "pass memory as a Buffer");
  clsel_arg arg = blank_arg(CLSEL_ARG_SCALAR);
  arg.type = type_of<T>();
  arg.value = &value;
  arg.bytes = sizeof value;
  return arg;
}

}  // namespace detail

class Kernel {
 public:
  Kernel(clsel_runtime* runtime, const std::string& source, const std::string& name, const std::string& options) {
    clsel_kernel* kernel = nullptr;
    detail::check(clsel_kernel_create(runtime, source.c_str(), options.c_str(), name.c_str(), &kernel));
    handle_.reset(kernel);
  }

  /// Starts a launch. An argument is a Use, a Buffer with undeclared access, Local, or a value.
  template <class... Args>
  void launch(const Grid& grid, const Args&... args) {
    const clsel_arg list[] = {detail::to_arg(args)..., clsel_arg{}};
    clsel_launch launch{sizeof launch, grid.global.count, grid.split, {}, {}, {}, list, sizeof...(args)};
    std::ranges::copy(grid.global.values, launch.global);
    std::ranges::copy(grid.local.values, launch.local);
    std::ranges::copy(grid.offset.values, launch.offset);
    detail::check(clsel_enqueue(get(), &launch));
  }

  clsel_kernel* get() const { return handle_.get(); }

 private:
  detail::Handle<clsel_kernel> handle_{nullptr, clsel_kernel_release};
};

/// Streams of tasks for one function `void name(ulong index, Record record, ...)`; see clsel_task_function.
template <class Record>
class Tasks {
  static_assert(std::is_trivially_copyable_v<Record>);

 public:
  Tasks(clsel_runtime* runtime, const clsel_task_function& function) {
    clsel_tasks* tasks = nullptr;
    detail::check(clsel_tasks_create(runtime, &function, &tasks));
    handle_.reset(tasks);
  }

  /// Takes the function's arguments from the third on, as a launch would.
  template <class... Args>
  void begin(const Args&... args) {
    const clsel_arg list[] = {detail::to_arg(args)..., clsel_arg{}};
    detail::check(clsel_tasks_begin(get(), list, sizeof...(args)));
  }
  void add(std::span<const Record> records) { detail::check(clsel_tasks_add(get(), records.data(), records.size())); }
  void add(const Record& record) { add(std::span(&record, 1)); }
  void end() { detail::check(clsel_tasks_end(get())); }

  clsel_tasks* get() const { return handle_.get(); }

 private:
  detail::Handle<clsel_tasks> handle_{nullptr, clsel_tasks_release};
};

/// Starts C = alpha A B + beta C for dense row-major matrices, where A is m by k and B is k by n.
template <class T>
void gemm(std::uint64_t m, std::uint64_t n, std::uint64_t k, const Buffer<T>& a, const Buffer<T>& b, Buffer<T>& c,
          double alpha = 1, double beta = 0) {
  detail::check(clsel_gemm(m, n, k, alpha, a.get(), b.get(), beta, c.get()));
}

/// The same for any matrices within buffers.
template <class T>
void gemm(std::uint64_t m, std::uint64_t n, std::uint64_t k, const Matrix<T>& a, const Matrix<T>& b, const Matrix<T>& c,
          double alpha = 1, double beta = 0) {
  detail::check(clsel_gemm_views(m, n, k, alpha, &a.view, &b.view, beta, &c.view));
}

/// Starts solving a triangular system in place; see clsel_trsm.
template <class T>
void trsm(clsel_side side, clsel_triangle triangle, clsel_diagonal diagonal, std::uint64_t m, std::uint64_t n,
          const Matrix<T>& a, const Matrix<T>& b, double alpha = 1) {
  detail::check(clsel_trsm(side, triangle, diagonal, m, n, alpha, &a.view, &b.view));
}

namespace detail {

/// A clsel_host_function that owns the callable behind `user_data`.
template <class Call>
const char* call_once(void* const* data, void* user_data) noexcept {
  thread_local std::string error;
  const std::unique_ptr<Call> call(static_cast<Call*>(user_data));
  try {
    if (data != nullptr) (*call)(data);
    return nullptr;
  } catch (const std::exception& thrown) {
    error = thrown.what();
    return error.c_str();
  } catch (...) {
    return "it threw an exception";
  }
}

}  // namespace detail

class Runtime {
 public:
  /// On an MPI rank other than 0 this returns only when the head is done, and `served` is then true.
  explicit Runtime(const Options& options = {}) {
    clsel_runtime* runtime = nullptr;
    if (const clsel_status status = clsel_open(&options, &runtime); status != CLSEL_SERVED) detail::check(status);
    handle_.reset(runtime);
  }

  bool served() const { return !handle_; }

  /// A buffer over the program's memory, which must outlive it.
  template <std::ranges::contiguous_range Memory>
  requires std::ranges::borrowed_range<Memory>
  auto buffer(Memory&& memory) {
    return Buffer<std::ranges::range_value_t<Memory>>(get(), std::ranges::data(memory), std::ranges::size(memory));
  }

  template <class T>
  Buffer<T> zeros(std::size_t count) {
    return {get(), nullptr, count};
  }

  /// Zeros of which the head has no copy: on one device, or spread over all.
  template <class T>
  Buffer<T> distributed(std::size_t count, std::size_t device = CLSEL_ALL_DEVICES) {
    return {get(), OnDevice{device}, count};
  }

  /// Starts `function` with a span for each of the regions; see clsel_enqueue_host.
  template <class Function, class... T>
  void on_host(Function function, const Elements<T>&... regions) {
    auto call = [function = std::move(function), regions...]([[maybe_unused]] void* const* data) mutable {
      [&]<std::size_t... i>(std::index_sequence<i...>) { function(regions.at(data[i])...); }
      (std::index_sequence_for<T...>{});
    };
    using Call = decltype(call);
    const clsel_region list[] = {regions.region..., clsel_region{}};
    detail::check(clsel_enqueue_host(get(), detail::call_once<Call>, new Call(std::move(call)), list, sizeof...(T)));
  }

  std::vector<clsel_device_info> devices() {
    std::vector<clsel_device_info> all(clsel_device_count(get()));
    for (std::size_t i = 0; i < all.size(); ++i) {
      all[i].size = sizeof all[i];
      detail::check(clsel_device_describe(get(), i, &all[i]));
    }
    return all;
  }

  Kernel kernel(const std::string& source, const std::string& name, const std::string& build_options = "") {
    return {get(), source, name, build_options};
  }

  template <class Record>
  Tasks<Record> tasks(const std::string& source, const std::string& name, std::uint64_t group_size = 1,
                      const std::string& build_options = "", clsel_queue_form form = CLSEL_QUEUE_FASTER) {
    return {get(),
            {sizeof(clsel_task_function), source.c_str(), build_options.c_str(), name.c_str(), sizeof(Record),
             group_size, form}};
  }

  void wait() { detail::check(clsel_wait(get())); }
  void finish() { detail::check(clsel_finish(get())); }

  std::string summary(clsel_format format = CLSEL_TEXT) {
    const char* text = nullptr;
    detail::check(clsel_summary(get(), format, &text));
    return text;
  }

  clsel_runtime* get() const { return handle_.get(); }

 private:
  detail::Handle<clsel_runtime> handle_{nullptr, clsel_close};
};

}  // namespace v1
}  // namespace clsel
