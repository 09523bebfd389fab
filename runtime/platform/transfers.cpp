// Reads, writes, copies, fills and maps.

#include "platform/transfers.hpp"

#include <algorithm>
#include <bit>

#include "api/session.hpp"
#include "model/words.hpp"

namespace clsel::icd {
namespace {

constexpr cl_mem_flags bars_reading = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS;
constexpr cl_mem_flags bars_writing = CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;

ByteRange range_in(const Memory& memory, std::size_t offset, std::size_t size) {
  require(size > 0 && offset <= memory.size && size <= memory.size - offset);
  return {offset, offset + size};
}

const Memory* root_of(const Memory& memory) { return memory.parent ? root_of(*memory.parent) : &memory; }
std::uint64_t start_of(const Memory& memory) { return static_cast<std::uint64_t>(memory.data - root_of(memory)->data); }

Box line(std::size_t offset, std::size_t size) {
  return {std::array{offset, 0UL, 0UL}.data(), std::array{size, 1UL, 1UL}.data(), 0, 0};
}

Box rectangle(const std::size_t* origin, const std::size_t* region, std::size_t row_pitch, std::size_t slice_pitch) {
  const Box box(origin, region, row_pitch, slice_pitch);
  require(box.slices_are_whole_rows());
  return box;
}

// Where kernels use a buffer, its bytes are most likely on the devices.
bool suits_a_launch(const Memory& memory, ByteRange range) {
  const DeviceFacts& device = Backend::get().device;
  return memory.launched() && (range.begin | range.end) % 4 == 0 &&
         std::min(device.max_group_size, device.max_local[0]) >= words_in_a_group;
}

// The program's own memory of an image is brought up to date at a map, and read at the unmap.
HostTask mapping_task(Session& session, Memory& memory, const Memory::Mapping& mapping, bool reads, bool writes) {
  HostTask task{.accesses = {{memory.extent(session, mapping.box.bytes()), reads, writes}}};
  task.acquires = memory.host == nullptr;
  if (task.acquires) return task;
  (reads ? task.writes_addresses : task.reads_addresses) = mapping.seen.addresses_in(memory.host);
  task.function = [reads, mapping, own = memory.data, host = memory.host] {
    reads ? copy_rows(host, mapping.seen, own, mapping.box) : copy_rows(own, mapping.box, host, mapping.seen);
  };
  return task;
}

void read(cl_command_queue queue, cl_mem memory, cl_bool blocking, std::size_t offset, std::size_t size, void* host,
          cl_uint count, const cl_event* list, cl_event* event) {
  read_box(Queue::of(queue), CL_COMMAND_READ_BUFFER, buffer_for(Queue::of(queue), memory), blocking != 0,
           line(offset, size), host, line(0, size), {count, list, event});
}

void write(cl_command_queue queue, cl_mem memory, cl_bool blocking, std::size_t offset, std::size_t size,
           const void* host, cl_uint count, const cl_event* list, cl_event* event) {
  write_box(Queue::of(queue), CL_COMMAND_WRITE_BUFFER, buffer_for(Queue::of(queue), memory), blocking != 0,
            line(offset, size), host, line(0, size), {count, list, event});
}

void copy(cl_command_queue queue, cl_mem from, cl_mem to, std::size_t source, std::size_t target, std::size_t size,
          cl_uint count, const cl_event* list, cl_event* event) {
  copy_box(Queue::of(queue), CL_COMMAND_COPY_BUFFER, buffer_for(Queue::of(queue), from), line(source, size),
           buffer_for(Queue::of(queue), to), line(target, size), {count, list, event});
}

template <auto Transfer, cl_command_type Type, class Pointer>
void transfer_rectangle(cl_command_queue queue, cl_mem memory, cl_bool blocking, const std::size_t* origin,
                        const std::size_t* host_origin, const std::size_t* region, std::size_t row, std::size_t slice,
                        std::size_t host_row, std::size_t host_slice, Pointer host, cl_uint count, const cl_event* list,
                        cl_event* event) {
  Transfer(Queue::of(queue), Type, buffer_for(Queue::of(queue), memory), blocking != 0,
           rectangle(origin, region, row, slice), host, rectangle(host_origin, region, host_row, host_slice),
           {count, list, event});
}

void copy_rectangle(cl_command_queue queue, cl_mem from, cl_mem to, const std::size_t* source,
                    const std::size_t* target, const std::size_t* region, std::size_t source_row,
                    std::size_t source_slice, std::size_t target_row, std::size_t target_slice, cl_uint count,
                    const cl_event* list, cl_event* event) {
  copy_box(Queue::of(queue), CL_COMMAND_COPY_BUFFER_RECT, buffer_for(Queue::of(queue), from),
           rectangle(source, region, source_row, source_slice), buffer_for(Queue::of(queue), to),
           rectangle(target, region, target_row, target_slice), {count, list, event});
}

void fill(cl_command_queue handle, cl_mem target, const void* pattern, std::size_t pattern_size, std::size_t offset,
          std::size_t size, cl_uint count, const cl_event* list, cl_event* event) {
  Queue& queue = Queue::of(handle);
  const auto memory = buffer_for(queue, target);
  require(pattern != nullptr && std::has_single_bit(pattern_size) && pattern_size <= 128 &&
          (offset | size) % pattern_size == 0);
  if (size == 0) return enqueue(queue, CL_COMMAND_FILL_BUFFER, {count, list, event}, {});
  const ByteRange range = range_in(*memory, offset, size);
  std::array<cl_uint, 32> words{};
  for (std::size_t at = 0; at < sizeof words; at += pattern_size)
    std::memcpy(reinterpret_cast<char*>(words.data()) + at, pattern, pattern_size);
  const bool launches = suits_a_launch(*memory, range) && std::ranges::count(words, words[0]) == std::ssize(words);
  enqueue(queue, CL_COMMAND_FILL_BUFFER, {count, list, event}, [=](Session& session, const Submission& terms) {
    if (launches) {
      static const KernelId kernel = session.add_kernel(words_source("clsel_fill"));
      return session.launch(words_launch(kernel, memory->argument(session, range), scalar_argument(words[0])), terms);
    }
    const auto repeat = [size, words, bytes = memory->data + offset] {
      for (std::size_t at = 0; at < size; at += sizeof words)
        std::memcpy(bytes + at, words.data(), std::min(sizeof words, size - at));
    };
    session.run({{{memory->extent(session, range), false, true}}, repeat}, terms.completion);
  });
}

void* map(cl_command_queue handle, cl_mem target, cl_bool blocking, cl_map_flags flags, std::size_t offset,
          std::size_t size, cl_uint count, const cl_event* list, cl_event* event) {
  Queue& queue = Queue::of(handle);
  const auto memory = buffer_for(queue, target);
  const Box box = line(range_in(*memory, offset, size).begin, size);
  return map_box(queue, CL_COMMAND_MAP_BUFFER, memory, blocking != 0, flags, box, box, {count, list, event});
}

void unmap(cl_command_queue handle, cl_mem target, void* pointer, cl_uint count, const cl_event* list,
           cl_event* event) {
  Queue& queue = Queue::of(handle);
  const auto memory = memory_for(queue, target);
  std::unique_lock lock(memory->mutex);
  const auto found = std::ranges::find(memory->mappings, pointer, &Memory::Mapping::pointer);
  require(found != memory->mappings.end());
  const Memory::Mapping mapping = *found;
  memory->mappings.erase(found);
  lock.unlock();
  // Commands that use the mapped memory come before it, and launches on the bytes after.
  Action action = [=](Session& session, const Submission& terms) {
    session.run(mapping_task(session, *memory, mapping, !mapping.writes, mapping.writes), terms.completion);
  };
  if (memory->host != nullptr && !mapping.writes) action = {};
  try {
    enqueue(queue, CL_COMMAND_UNMAP_MEM_OBJECT, {count, list, event}, action);
  } catch (const Refusal&) {
    lock.lock();
    memory->mappings.push_back(mapping);
    throw;
  }
}

// Bytes move when they are needed.
void migrate(cl_command_queue handle, cl_uint objects, const cl_mem* memories, cl_mem_migration_flags flags,
             cl_uint count, const cl_event* list, cl_event* event) {
  Queue& queue = Queue::of(handle);
  require(objects > 0 && memories != nullptr);
  require((flags & ~cl_mem_migration_flags{CL_MIGRATE_MEM_OBJECT_HOST | CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED}) == 0);
  for (cl_mem memory : std::span(memories, objects)) memory_for(queue, memory);
  enqueue(queue, CL_COMMAND_MIGRATE_MEM_OBJECTS, {count, list, event}, {});
}

}  // namespace

MemoryPtr memory_for(const Queue& queue, cl_mem handle) {
  Memory& memory = Memory::of(handle);
  require(memory.context == queue.context, CL_INVALID_CONTEXT);
  return memory.shared_from_this();
}

MemoryPtr buffer_for(const Queue& queue, cl_mem handle) {
  require(!Memory::of(handle).image, CL_INVALID_MEM_OBJECT);
  return memory_for(queue, handle);
}

void copy_rows(void* to, const Box& target, const void* from, const Box& source) {
  for (std::size_t i = 0; i < target.rows(); ++i)
    copy_bytes(static_cast<std::byte*>(to) + target.row(i).begin,
               static_cast<const std::byte*>(from) + source.row(i).begin, target.row(i).size());
}

void read_box(Queue& queue, cl_command_type type, const MemoryPtr& memory, bool blocking, const Box& source, void* host,
              const Box& target, const Waits& waits) {
  require((memory->flags & bars_reading) == 0, CL_INVALID_OPERATION);
  require(host != nullptr && source.hull.end <= memory->size);
  const auto action = [=](Session& session, const Submission& terms) {
    session.run({.accesses = {{memory->extent(session, source.bytes()), true, false}},
                 .function = [=, from = memory->data] { copy_rows(host, target, from, source); },
                 .writes_addresses = target.addresses_in(host),
                 .destination = target.rows() == 1 ? static_cast<std::byte*>(host) + target.hull.begin : nullptr},
                terms.completion);
  };
  enqueue(queue, type, waits, action, blocking);
}

void write_box(Queue& queue, cl_command_type type, const MemoryPtr& memory, bool blocking, const Box& target,
               const void* host, const Box& source, const Waits& waits) {
  require((memory->flags & bars_writing) == 0, CL_INVALID_OPERATION);
  require(host != nullptr && target.hull.end <= memory->size);
  const auto action = [=](Session& session, const Submission& terms) {
    session.run({.accesses = {{memory->extent(session, target.bytes()), false, true}},
                 .function = [=, to = memory->data] { copy_rows(to, target, host, source); },
                 .reads_addresses = source.addresses_in(host)},
                terms.completion);
  };
  enqueue(queue, type, waits, action, blocking);
}

void copy_box(Queue& queue, cl_command_type type, const MemoryPtr& from, const Box& source, const MemoryPtr& to,
              const Box& target, const Waits& waits) {
  require(source.hull.end <= from->size && target.hull.end <= to->size);
  const bool same = root_of(*from) == root_of(*to);
  require(!same || !overlap(shifted(source.bytes(), start_of(*from)), shifted(target.bytes(), start_of(*to))),
          CL_MEM_COPY_OVERLAP);
  const bool launches = !same && source.rows() == 1 && suits_a_launch(*from, source.hull) && target.hull.begin % 4 == 0;
  enqueue(queue, type, waits, [=](Session& session, const Submission& terms) {
    if (launches) {
      static const KernelId kernel = session.add_kernel(words_source("clsel_copy"));
      return session.launch(
          words_launch(kernel, to->argument(session, target.hull), from->argument(session, source.hull)), terms);
    }
    session.run(
        {{{from->extent(session, source.bytes()), true, false}, {to->extent(session, target.bytes()), false, true}},
         [=, into = to->data, bytes = from->data] { copy_rows(into, target, bytes, source); }},
        terms.completion);
  });
}

void* map_box(Queue& queue, cl_command_type type, const MemoryPtr& memory, bool blocking, cl_map_flags flags,
              const Box& box, const Box& seen, const Waits& waits) {
  const bool discards = flags == CL_MAP_WRITE_INVALIDATE_REGION;
  require(discards || (flags & ~cl_map_flags{CL_MAP_READ | CL_MAP_WRITE}) == 0);
  const bool writes = flags != CL_MAP_READ;
  const cl_mem_flags barred =
      ((flags & CL_MAP_READ) != 0 ? bars_reading : 0) | (writes && flags != 0 ? bars_writing : 0);
  require((memory->flags & barred) == 0, CL_INVALID_OPERATION);
  const bool direct = memory->host == nullptr;
  const Memory::Mapping mapping{(direct ? memory->data : static_cast<std::byte*>(memory->host)) + seen.hull.begin, box,
                                seen, writes};
  const auto action = [=](Session& session, const Submission& terms) {
    session.run(mapping_task(session, *memory, mapping, !discards || !direct, writes && direct), terms.completion);
  };
  enqueue(queue, type, waits, action, blocking);
  const std::lock_guard lock(memory->mutex);
  memory->mappings.push_back(mapping);
  return mapping.pointer;
}

void add_transfer_entries(cl_icd_dispatch& table) {
  table.clEnqueueReadBuffer = entry<read>;
  table.clEnqueueWriteBuffer = entry<write>;
  table.clEnqueueCopyBuffer = entry<copy>;
  table.clEnqueueReadBufferRect = entry<transfer_rectangle<read_box, CL_COMMAND_READ_BUFFER_RECT, void*>>;
  table.clEnqueueWriteBufferRect = entry<transfer_rectangle<write_box, CL_COMMAND_WRITE_BUFFER_RECT, const void*>>;
  table.clEnqueueCopyBufferRect = entry<copy_rectangle>;
  table.clEnqueueFillBuffer = entry<fill>;
  table.clEnqueueMapBuffer = entry<map>;
  table.clEnqueueUnmapMemObject = entry<unmap>;
  table.clEnqueueMigrateMemObjects = entry<migrate>;
}

}  // namespace clsel::icd
