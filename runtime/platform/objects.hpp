#pragma once

// What all objects and entry points of the virtual platform share. An entry point throws OpenCL's error code.

#include <CL/cl_icd.h>

#include <cstring>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

namespace clsel::icd {

struct Refusal {
  cl_int code;
};

inline void require(bool condition, cl_int code = CL_INVALID_VALUE) {
  if (!condition) throw Refusal{code};
}

/// The code for the exception that is being handled. An unexpected one is printed.
cl_int code_of_exception() noexcept;

/// A function without a result becomes an entry that returns a code; one with a result gets a last parameter for it.
template <auto Function>
struct Entry;

template <class... Args, void (*Function)(Args...)>
struct Entry<Function> {
  static cl_int call(Args... args) noexcept {
    try {
      Function(args...);
      return CL_SUCCESS;
    } catch (...) {
      return code_of_exception();
    }
  }
};

template <class Result, class... Args, Result* (*Function)(Args...)>
struct Entry<Function> {
  static Result* call(Args... args, cl_int* code) noexcept {
    if (code != nullptr) *code = CL_SUCCESS;
    try {
      return Function(args...);
    } catch (...) {
      const cl_int found = code_of_exception();
      if (code != nullptr) *code = found;
      return nullptr;
    }
  }
};

template <auto Function>
constexpr auto entry = Entry<Function>::call;

const cl_icd_dispatch& table();

// Each fills in its part of the table.
void add_platform_entries(cl_icd_dispatch& table);
void add_context_entries(cl_icd_dispatch& table);
void add_event_entries(cl_icd_dispatch& table);
void add_memory_entries(cl_icd_dispatch& table);
void add_transfer_entries(cl_icd_dispatch& table);
void add_image_entries(cl_icd_dispatch& table);
void add_image_transfer_entries(cl_icd_dispatch& table);
void add_sampler_entries(cl_icd_dispatch& table);
void add_program_entries(cl_icd_dispatch& table);
void add_kernel_entries(cl_icd_dispatch& table);

/// What a handle points to. Loaders read the table.
struct Header {
  const cl_icd_dispatch* entries = &table();
  cl_int kind = 0;
  void* object = nullptr;
};

cl_platform_id the_platform();
cl_device_id the_device();
/// A list of devices, which may be empty.
void check_devices(cl_uint count, const cl_device_id* devices);

/// It lives while the program holds references, or another object a pointer. `Invalid` is the code for a wrong handle.
template <class Self, class Handle, cl_int Invalid>
class Object : public std::enable_shared_from_this<Self> {
 public:
  Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  ~Object() { *static_cast<volatile cl_int*>(&header_.kind) = 0; }

  static Self& of(Handle handle, cl_int invalid = Invalid) {
    const auto* header = reinterpret_cast<const Header*>(handle);
    require(header != nullptr && header->entries == &table() && header->kind == Invalid, invalid);
    return static_cast<Self&>(*static_cast<Object*>(header->object));
  }
  static std::shared_ptr<Self> share(Handle handle) { return of(handle).shared_from_this(); }

  Handle handle() { return reinterpret_cast<Handle>(&header_); }
  /// Gives the program a reference.
  Handle publish() {
    const std::lock_guard lock(counting_);
    if (references_++ == 0) held_ = this->shared_from_this();
    return handle();
  }
  cl_uint references() {
    const std::lock_guard lock(counting_);
    return references_;
  }

  static void retain(Handle handle) { of(handle).publish(); }
  static void release(Handle handle) {
    Object& object = of(handle);
    std::shared_ptr<Self> last;
    const std::lock_guard lock(object.counting_);
    require(object.references_ > 0, Invalid);
    if (--object.references_ == 0) last = std::move(object.held_);
  }

 private:
  Header header_{.kind = Invalid, .object = this};
  std::mutex counting_;
  cl_uint references_ = 0;
  std::shared_ptr<Self> held_;
};

/// An object whose handle can be recognised among any bytes, as a kernel's argument may need.
template <class Self, class Handle, cl_int Invalid>
class ListedObject : public Object<Self, Handle, Invalid> {
 public:
  ListedObject() {
    const std::lock_guard lock(living().mutex);
    living().handles.insert(this->handle());
  }
  ListedObject(const ListedObject&) = delete;
  ListedObject& operator=(const ListedObject&) = delete;
  ~ListedObject() {
    const std::lock_guard lock(living().mutex);
    living().handles.erase(this->handle());
  }

  /// Unlike `of`, it does not follow the pointer.
  static bool exists(const void* handle) {
    const std::lock_guard lock(living().mutex);
    return living().handles.contains(handle);
  }

 private:
  struct Living {
    std::mutex mutex;
    std::unordered_set<const void*> handles;
  };
  static Living& living() {
    static Living all;
    return all;
  }
};

/// The names and values of a list with its closing 0, or nothing for null.
inline std::vector<cl_ulong> property_list(const cl_ulong* list) {
  if (list == nullptr) return {};
  const cl_ulong* end = list;
  while (*end != 0) end += 2;
  return {list, end + 1};
}

/// Where the answer to a query goes.
struct Answer {
  std::size_t room;
  void* value;
  std::size_t* size;

  void bytes(const void* from, std::size_t count) const {
    require(value == nullptr || room >= count);
    if (value != nullptr && count > 0) std::memcpy(value, from, count);
    if (size != nullptr) *size = count;
  }
  template <class T>
  void as(const std::type_identity_t<T>& one) const {
    list(std::span(&one, 1));
  }
  template <class Items>
  void list(const Items& items) const {
    bytes(std::data(items), std::span(items).size_bytes());
  }
  void text(const std::string& words) const { bytes(words.c_str(), words.size() + 1); }
};

}  // namespace clsel::icd
