#include "platform/memory.hpp"

#include <bit>

#include "opencl/facts.hpp"
#include "opencl/parallel_memcpy.hpp"
#include "platform/backend.hpp"

namespace clsel::icd {
namespace {

constexpr cl_mem_flags pointer_flags = CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR;
constexpr cl_mem_flags host_flags = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;
constexpr std::size_t least_crew_bytes = 2 << 20;

void check_flags(cl_mem_flags flags, cl_mem_flags allowed) {
  require((flags & ~allowed) == 0 && std::popcount(flags & kernel_flags) <= 1 &&
          std::popcount(flags & host_flags) <= 1);
  require((flags & CL_MEM_USE_HOST_PTR) == 0 || (flags & pointer_flags) == CL_MEM_USE_HOST_PTR);
}

cl_mem buffer_with_properties(cl_context context, const cl_mem_properties* properties, cl_mem_flags flags,
                              std::size_t size, void* host) {
  const auto memory = new_memory(context, properties, flags, host);
  require(size > 0 && size <= Backend::get().device.max_allocation_bytes, CL_INVALID_BUFFER_SIZE);
  memory->size = size;
  if ((flags & CL_MEM_USE_HOST_PTR) == 0) memory->owned = allocate_pages(size, Backend::get().paging);
  memory->data = memory->owned ? memory->owned.get() : static_cast<std::byte*>(host);
  memory->has_contents = host != nullptr;
  if ((flags & CL_MEM_COPY_HOST_PTR) != 0) copy_bytes(memory->data, host, size);
  return memory->publish();
}

cl_mem create_buffer(cl_context context, cl_mem_flags flags, std::size_t size, void* host) {
  return buffer_with_properties(context, nullptr, flags, size, host);
}

cl_mem create_sub_buffer(cl_mem handle, cl_mem_flags flags, cl_buffer_create_type type, const void* info) {
  Memory& parent = Memory::of(handle);
  require(!parent.parent && !parent.image, CL_INVALID_MEM_OBJECT);
  require(type == CL_BUFFER_CREATE_TYPE_REGION && info != nullptr);
  const auto [origin, size] = *static_cast<const cl_buffer_region*>(info);
  require(origin <= parent.size && size <= parent.size - origin);
  const auto memory = std::make_shared<Memory>();
  make_view(*memory, parent, flags, origin);
  require(size > 0, CL_INVALID_BUFFER_SIZE);
  require(origin % sizeof(cl_long16) == 0, CL_MISALIGNED_SUB_BUFFER_OFFSET);
  memory->size = size;
  return memory->publish();
}

void memory_info(cl_mem handle, cl_mem_info what, std::size_t room, void* value, std::size_t* size) {
  Memory& memory = Memory::of(handle);
  const Answer answer{room, value, size};
  const std::lock_guard lock(memory.mutex);
  switch (what) {
    case CL_MEM_TYPE:
      return answer.as<cl_mem_object_type>(memory.image ? memory.image->format.type : CL_MEM_OBJECT_BUFFER);
    case CL_MEM_FLAGS: return answer.as<cl_mem_flags>(memory.flags);
    case CL_MEM_SIZE: return answer.as<std::size_t>(memory.size);
    case CL_MEM_HOST_PTR:
      return answer.as<void*>(memory.host != nullptr || (memory.flags & CL_MEM_USE_HOST_PTR) == 0 ? memory.host
                                                                                                  : memory.data);
    case CL_MEM_MAP_COUNT: return answer.as<cl_uint>(static_cast<cl_uint>(memory.mappings.size()));
    case CL_MEM_REFERENCE_COUNT: return answer.as<cl_uint>(memory.references());
    case CL_MEM_CONTEXT: return answer.as<cl_context>(memory.context->handle());
    case CL_MEM_ASSOCIATED_MEMOBJECT: return answer.as<cl_mem>(memory.parent ? memory.parent->handle() : nullptr);
    case CL_MEM_OFFSET: return answer.as<std::size_t>(memory.origin);
    case CL_MEM_USES_SVM_POINTER: return answer.as<cl_bool>(CL_FALSE);
    case CL_MEM_PROPERTIES: return answer.list(memory.properties);
    default: throw Refusal{CL_INVALID_VALUE};
  }
}

void set_destructor(cl_mem handle, void(CL_CALLBACK* function)(cl_mem, void*), void* user_data) {
  Memory& memory = Memory::of(handle);
  require(function != nullptr);
  const std::lock_guard lock(memory.mutex);
  memory.destructors.emplace_back(function, user_data);
}

}  // namespace

std::shared_ptr<Memory> new_memory(cl_context context, const cl_mem_properties* properties, cl_mem_flags flags,
                                   const void* host) {
  auto memory = std::make_shared<Memory>();
  memory->context = Context::share(context);
  memory->properties = property_list(properties);
  require(memory->properties.size() <= 1, CL_INVALID_PROPERTY);
  check_flags(flags, kernel_flags | pointer_flags | host_flags);
  require((host != nullptr) == ((flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR)) != 0), CL_INVALID_HOST_PTR);
  memory->flags = flags != 0 ? flags : CL_MEM_READ_WRITE;
  return memory;
}

void make_view(Memory& view, Memory& parent, cl_mem_flags flags, std::uint64_t origin) {
  check_flags(flags, kernel_flags | host_flags);
  for (const auto& [group, widest, narrowest] :
       {std::tuple<cl_mem_flags, cl_mem_flags, cl_mem_flags>{kernel_flags, CL_MEM_READ_WRITE, 0},
        {host_flags, 0, CL_MEM_HOST_NO_ACCESS}}) {
    const cl_mem_flags inherited = parent.flags & group;
    if ((flags & group) == 0) flags |= inherited;
    require(inherited == 0 || inherited == widest || (flags & group) == inherited || (flags & group) == narrowest);
  }
  view.context = parent.context;
  view.flags = flags | (parent.flags & pointer_flags);
  view.parent = parent.shared_from_this();
  view.origin = origin;
  view.data = parent.data + origin;
}

Memory::~Memory() {
  try {
    if (known) Backend::get().sequencer.if_open([&](Session& session) { session.remove_buffer(buffer.id); });
  } catch (...) {
    code_of_exception();
  }
  for (auto next = destructors.rbegin(); next != destructors.rend(); ++next) next->first(handle(), next->second);
}

BufferArgument Memory::argument(Session& session, ByteRange range) {
  if (parent) return parent->argument(session, {origin + range.begin, origin + range.end});
  in_launch = true;
  return {.buffer = extent(session, {}).buffer, .bounds = range};
}

Extent Memory::extent(Session& session, const Region& region) {
  if (parent) return parent->extent(session, shifted(region, origin));
  if (!known) buffer = session.add_buffer(data, size, owned, {.blank = !has_contents});
  known = true;
  return {buffer, region};
}

void copy_bytes(void* to, const void* from, std::size_t bytes) {
  // A program may read a buffer into the memory that it lies in.
  const auto distance = reinterpret_cast<std::intptr_t>(to) - reinterpret_cast<std::intptr_t>(from);
  if (bytes < least_crew_bytes || static_cast<std::size_t>(std::abs(distance)) < bytes)
    return void(std::memmove(to, from, bytes));
  static ParallelMemcpy& crew = *new ParallelMemcpy(staging_threads({.cores = allowed_cores()}) - 1);
  crew.copy(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes);
}

void add_memory_entries(cl_icd_dispatch& table) {
  table.clCreateBuffer = entry<create_buffer>;
  table.clCreateSubBuffer = entry<create_sub_buffer>;
  table.clRetainMemObject = entry<Memory::retain>;
  table.clReleaseMemObject = entry<Memory::release>;
  table.clGetMemObjectInfo = entry<memory_info>;
  table.clSetMemObjectDestructorCallback = entry<set_destructor>;
  table.clCreateBufferWithProperties = entry<buffer_with_properties>;
}

}  // namespace clsel::icd
