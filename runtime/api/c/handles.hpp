#pragma once

// What stands behind the handles of the Dispatch level.

#include <mutex>

#include "api/c/boundary.hpp"
#include "api/session.hpp"
#include "api/shared_folder.hpp"

namespace clsel::c {

/// Buffers and kernels share this with their runtime, so that handles can be released in any order.
struct Shared {
  std::mutex turn;
  std::optional<Cluster> cluster;
  std::optional<SharedFolder> folder;
  std::optional<Session> session;
  std::mutex leaving;
  std::vector<std::function<void(Session&)>> left_releases;  ///< By host functions, for the next call.
};

/// Such a thread would wait for its turn for ever.
inline thread_local bool in_host_function = false;

template <class Call>
void with_session(Shared& shared, Call&& call) {
  if (in_host_function) reject("a host function must not call clsel");
  const std::lock_guard lock(shared.turn);
  std::unique_lock leaving(shared.leaving);
  const auto releases = std::exchange(shared.left_releases, {});
  leaving.unlock();
  for (std::size_t i = 0; i < releases.size() && shared.session; ++i) releases[i](*shared.session);
  if (!shared.session) reject("the runtime is closed");
  call(*shared.session);
}

/// A release keeps the message of the failure that probably led to it.
template <class Handle, class Call>
void release(Handle* handle, Call call) {
  if (handle == nullptr) return;
  const std::shared_ptr<Handle> owner(handle);
  if (in_host_function) {
    // What waits for the next call must not keep the runtime alive.
    const std::shared_ptr<Shared> shared = std::move(handle->shared);
    const std::lock_guard leaving(shared->leaving);
    shared->left_releases.emplace_back([owner, call](Session& session) { call(session); });
    return;
  }
  const std::string message = clsel_message();
  guarded([&] { with_session(*handle->shared, call); });
  set_message(message.c_str());
}

}  // namespace clsel::c

struct clsel_runtime {
  std::shared_ptr<clsel::c::Shared> shared = std::make_shared<clsel::c::Shared>();
  std::vector<clsel::Device> devices;
  std::vector<std::string> warnings;
  std::string summary;
};

struct clsel_buffer {
  std::shared_ptr<clsel::c::Shared> shared;
  clsel::BufferRef ref;
  clsel::ElementType type = clsel::ElementType::opaque;
  std::byte* data = nullptr;
  std::shared_ptr<std::byte> owned;

  std::uint64_t element_bytes() const { return std::max<std::uint64_t>(size_of(type), 1); }
};

namespace clsel::c {

inline DeviceId device_of(const clsel_runtime& runtime, std::size_t position) {
  if (position >= runtime.devices.size())
    reject("there is no device {}; the runtime has {}", position, runtime.devices.size());
  return device_at(position);
}

inline BufferArgument buffer_of(const clsel_arg& arg, const Shared& shared) {
  const clsel_buffer& buffer = required(arg.buffer, "an argument's buffer");
  if (buffer.shared.get() != &shared || (arg.rows != nullptr && arg.rows->shared.get() != &shared))
    reject("an argument's buffer belongs to another runtime");
  return {.buffer = buffer.ref,
          .type = buffer.type,
          .rows = arg.rows != nullptr ? RowTable{arg.rows->ref, arg.rows->type} : RowTable{}};
}

}  // namespace clsel::c
