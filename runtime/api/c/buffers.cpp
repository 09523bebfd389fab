// Buffers, and the program's own work on them.

#include "api/c/handles.hpp"
#include "model/text.hpp"
#include "opencl/ram.hpp"

using namespace clsel;
using c::guarded;
using c::required;

namespace {

// `add` gives the buffer its `ref` and `data`.
template <class Add>
clsel_status create_buffer(clsel_runtime* runtime, const clsel_type& type, std::uint64_t count, clsel_buffer** buffer,
                           Add&& add) {
  return guarded([&] {
    required(buffer, "buffer") = nullptr;
    auto made = std::make_unique<clsel_buffer>();
    made->shared = required(runtime, "runtime").shared;
    made->type = c::element_type(type);
    if (count == 0 || count > std::uint64_t{1} << 50) reject("a buffer has 1 to 2^50 elements, not {}", count);
    with_session(*made->shared, [&](Session& session) { add(session, *made, count * made->element_bytes()); });
    *buffer = made.release();
  });
}

ByteRange bytes_of(const clsel_buffer* buffer, std::uint64_t first, std::uint64_t count) {
  const std::uint64_t size = required(buffer, "buffer").element_bytes();
  const std::uint64_t elements = buffer->ref.bytes / size;
  if (first > elements || count > elements - first)
    reject("{} elements from {} on reach beyond the buffer's {}", count, first, elements);
  return {first * size, (first + count) * size};
}

HostAccess host_access(Extent extent, const clsel_access& access) {
  const auto how = c::enumerated<Access>(access, CLSEL_MAX, "clsel_access");
  if (how < Access::read || how > Access::update) reject("the program may only read, write or update a buffer");
  return {std::move(extent), how != Access::write, how != Access::read};
}

Region region_of(const clsel_region& region) {
  const ByteRange row = bytes_of(region.buffer, region.first, region.count);
  if (region.rows <= 1) return row;
  const std::uint64_t size = region.buffer->element_bytes();
  if (region.pitch < std::max<std::uint64_t>(region.count, 1))
    reject("a region's pitch is {}, but its rows have {} elements", region.pitch, region.count);
  if (region.rows - 1 > (region.buffer->ref.bytes - row.end) / size / region.pitch) {
    reject("{} rows with a pitch of {} reach beyond the buffer's {} elements", region.rows, region.pitch,
           region.buffer->ref.bytes / size);
  }
  return Region(StridedBox{row.begin, row.size(), region.pitch * size, region.rows});
}

// Calls the user's function exactly once.
class HostCall {
 public:
  HostCall(clsel_host_function function, void* user_data) : function_(function), user_data_(user_data) {}
  HostCall(const HostCall&) = delete;
  HostCall& operator=(const HostCall&) = delete;
  ~HostCall() {
    if (function_ != nullptr) call(nullptr);
  }

  void run() {
    // A function without regions must not take this for the call that only frees.
    data.push_back(nullptr);
    if (const char* error = call(data.data())) fail(Fault::failed, "a host function has failed: {}", error);
  }

  std::vector<void*> data;

 private:
  const char* call(void* const* given) {
    const bool was_inside = std::exchange(c::in_host_function, true);
    const char* error = std::exchange(function_, nullptr)(given, user_data_);
    c::in_host_function = was_inside;
    return error;
  }

  clsel_host_function function_;
  void* user_data_;
};

}  // namespace

clsel_status clsel_buffer_create(clsel_runtime* runtime, clsel_type type, uint64_t count, void* data,
                                 clsel_buffer** buffer) {
  return create_buffer(runtime, type, count, buffer, [&](Session& session, clsel_buffer& made, std::uint64_t bytes) {
    if (data == nullptr) made.owned = session.allocate(bytes);
    made.data = data != nullptr ? static_cast<std::byte*>(data) : made.owned.get();
    made.ref = session.add_buffer(made.data, bytes, made.owned, {.pinned = data == nullptr});
  });
}

clsel_status clsel_buffer_create_distributed(clsel_runtime* runtime, clsel_type type, uint64_t count, size_t device,
                                             clsel_buffer** buffer) {
  return create_buffer(runtime, type, count, buffer, [&](Session& session, clsel_buffer& made, std::uint64_t bytes) {
    made.ref = session.add_distributed(
        bytes, device == CLSEL_ALL_DEVICES ? Home::spread : static_cast<Home>(c::device_of(*runtime, device)));
    made.data = session.memory_of(made.ref.id);
  });
}

void* clsel_buffer_data(const clsel_buffer* buffer) {
  return buffer != nullptr && !buffer->ref.distributed() ? buffer->data : nullptr;
}

clsel_status clsel_buffer_access(clsel_buffer* buffer, clsel_access access, uint64_t first, uint64_t count) {
  return guarded([&] {
    const ByteRange bytes = bytes_of(buffer, first, count);
    const HostAccess wanted = host_access({buffer->ref, bytes}, access);
    if (buffer->ref.distributed())
      reject(
          "a distributed buffer is not in the program's memory; copy a range with clsel_buffer_read or "
          "clsel_buffer_write, which are copy_out and copy_in in C++");
    with_session(*buffer->shared, [&](Session& session) {
      session.request(wanted);
      session.wait_for_requests();
    });
  });
}

clsel_status clsel_buffer_read(clsel_buffer* buffer, uint64_t first, uint64_t count, void* into) {
  return guarded([&] {
    const ByteRange bytes = bytes_of(buffer, first, count);
    if (bytes.empty()) return;
    const std::span target(&required(static_cast<std::byte*>(into), "into"), bytes.size());
    with_session(*buffer->shared, [&](Session& session) { session.read(buffer->ref, bytes.begin, target); });
  });
}

clsel_status clsel_buffer_write(clsel_buffer* buffer, uint64_t first, uint64_t count, const void* from) {
  return guarded([&] {
    const ByteRange bytes = bytes_of(buffer, first, count);
    if (bytes.empty()) return;
    const std::span source(&required(static_cast<const std::byte*>(from), "from"), bytes.size());
    with_session(*buffer->shared, [&](Session& session) { session.write(buffer->ref, bytes.begin, source); });
  });
}

void clsel_buffer_release(clsel_buffer* buffer) {
  c::release(buffer, [buffer](Session& session) {
    session.remove_buffer(buffer->ref.id);
    session.drain();
  });
}

clsel_status clsel_enqueue_host(clsel_runtime* runtime, clsel_host_function function, void* user_data,
                                const clsel_region* regions, size_t region_count) {
  return guarded([&] {
    if (function == nullptr) reject("the function is null");
    const auto call = std::make_shared<HostCall>(function, user_data);
    c::Shared& shared = *required(runtime, "runtime").shared;
    HostTask task{.function = [call] { call->run(); }};
    std::uint64_t gathered = 0;
    for (const auto* next = reinterpret_cast<const char*>(regions); task.accesses.size() < region_count;) {
      const clsel_region region = c::sized(reinterpret_cast<const clsel_region*>(next), "regions");
      next += region.size;
      const clsel_buffer& buffer = required(region.buffer, "a region's buffer");
      if (buffer.shared.get() != &shared) reject("a region's buffer belongs to another runtime");
      task.accesses.push_back(host_access({buffer.ref, region_of(region)}, region.access));
      call->data.push_back(buffer.data + region.first * buffer.element_bytes());
      gathered += buffer.ref.distributed() ? task.accesses.back().extent.region.size() : 0;
    }
    static const std::uint64_t room = ram_limits().group_bytes;
    if (gathered > room) {
      reject("the function's regions have {}, and the head has {}; give it a part at a time",
             format_bytes(static_cast<double>(gathered)), format_bytes(static_cast<double>(room)));
    }
    with_session(shared, [&](Session& session) { session.run_function(std::move(task)); });
  });
}
