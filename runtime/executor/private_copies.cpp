#include "executor/private_copies.hpp"

#include "embedded/changes_cl.hpp"
#include "model/changes.hpp"
#include "model/kernel.hpp"
#include "model/reduce.hpp"

namespace clsel {
namespace {

constexpr std::size_t finder_group_size = 64;

std::byte* bytes_of(std::string& text) { return reinterpret_cast<std::byte*>(text.data()); }

}  // namespace

void PrivateCopies::begin(const BoundRun& run, InFlightChunk& flight) {
  for_each_private(run.launch, run.places, [&](const BufferArgument& argument, std::size_t position) {
    const Region written = footprint(argument, run.launch.range, run.chunk).writes;
    const Allocation& copy = *flight.views[position];
    if (written.empty()) return;
    if (argument.starts_from_identity()) {
      std::string filled = identities(argument, written.size());
      copier_.copy({{copy.memory.get(), written.hull().begin - copy.window.begin, filled.size(), bytes_of(filled)}},
                   true);
    }
    if (!argument.merges() || is_cpu_ || flight.originals.contains(position)) return;
    cl_mem original = (flight.originals[position] = context_.buffer(copy.window.size())).get();
    cl::check(cl::api(original).clEnqueueCopyBuffer(queue_.get(), copy.memory.get(), original, 0, 0, copy.window.size(),
                                                    0, nullptr, nullptr),
              "clEnqueueCopyBuffer");
    queue_.finish();
  });
  if (!run.launch.speculative) return;
  flight.marks.assign(atomic_marks, '\0');
  flight.marks_buffer = context_.buffer(atomic_marks, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, flight.marks.data());
}

void PrivateCopies::end(const BoundRun& run, InFlightChunk& flight) {
  for_each_private(run.launch, run.places, [&](const BufferArgument& argument, std::size_t position) {
    const Region written = footprint(argument, run.launch.range, run.chunk).writes;
    const Allocation& copy = *flight.views[position];
    if (!argument.merges()) return flight.partials.push_back(read(copy, written));
    std::string& changes = flight.partials.emplace_back();
    written.for_each_range([&](ByteRange range) {
      is_cpu_ ? compare_with_ram(argument, copy, range, changes)
              : compare_on_device(flight.originals.at(position).get(), copy, range, argument.unit, changes);
    });
  });
  if (flight.marks_buffer) queue_.read(flight.marks_buffer.get(), 0, atomic_marks, flight.marks.data());
}

std::string PrivateCopies::read(const Allocation& copy, const Region& region) {
  const ByteRange all = region.hull();
  std::string bytes(all.size(), '\0');
  if (!all.empty())
    copier_.copy({{copy.memory.get(), all.begin - copy.window.begin, all.size(), bytes_of(bytes)}}, false);
  return region.contiguous() ? bytes : pack(bytes_of(bytes) - all.begin, region);
}

void PrivateCopies::compare_with_ram(const BufferArgument& argument, const Allocation& copy, ByteRange range,
                                     std::string& changes) {
  cl_mem memory = copy.memory.get();
  cl_int status = CL_SUCCESS;
  void* mapped =
      cl::api(memory).clEnqueueMapBuffer(queue_.get(), memory, CL_TRUE, CL_MAP_READ, range.begin - copy.window.begin,
                                         range.size(), 0, nullptr, nullptr, &status);
  cl::check(status, "clEnqueueMapBuffer");
  find_changes(host_.hold(argument.buffer).get() + range.begin, static_cast<const std::byte*>(mapped), range,
               argument.unit, changes);
  cl::check(cl::api(memory).clEnqueueUnmapMemObject(queue_.get(), memory, mapped, 0, nullptr, nullptr),
            "clEnqueueUnmapMemObject");
  queue_.finish();
}

void PrivateCopies::compare_on_device(cl_mem before, const Allocation& copy, ByteRange range, std::uint64_t unit,
                                      std::string& changes) {
  cl::Owned<cl_kernel>& finder = finders_[unit];
  if (!finder) {
    const char* type = unit == 1 ? "uchar" : unit == 2 ? "ushort" : unit == 4 ? "uint" : "ulong";
    finder =
        cl::create_kernel(context_.build(embedded::changes_cl, fmt::format("-DUNIT={}", type)).get(), "find_changes");
  }
  const std::uint64_t blocks = (range.size() / unit + block_units - 1) / block_units;
  const std::uint64_t room = range.size() + blocks * record_head_bytes;
  const cl::Owned<cl_mem> records = context_.buffer(room);
  cl_uint size = 0;
  const cl::Owned<cl_mem> counter = context_.buffer(sizeof size, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, &size);
  cl_uint position = 0;
  const auto set = [&](auto... values) { (cl::set_argument(finder.get(), position++, values), ...); };
  set(before, copy.memory.get(), cl_ulong{(range.begin - copy.window.begin) / unit}, cl_ulong{range.size() / unit},
      cl_ulong{range.begin}, records.get(), counter.get());
  const std::size_t items = (blocks + finder_group_size - 1) / finder_group_size * finder_group_size;
  queue_.launch(finder.get(), 1, nullptr, &items, &finder_group_size);
  queue_.read(counter.get(), 0, sizeof size, &size);
  const std::size_t known = changes.size();
  changes.resize(known + std::min<std::uint64_t>(size, room));
  if (size > 0) copier_.copy({{records.get(), 0, changes.size() - known, bytes_of(changes) + known}}, false);
}

}  // namespace clsel
