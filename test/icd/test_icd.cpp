// An OpenCL driver for tests. PoCL does the work; this shows it as other devices, and injects faults.
//
// It reads its own path plus ".conf", so copies of it are different drivers. A line is "crash", "hang", "null" (a
// null handle in the list of devices), "gpu LIBRARY", or a device as KEY=VALUE pairs with ";" between. With "gpu", that
// driver's first GPU does the work in PoCL's place, so that it can be opened as several devices with separate contexts.
// The keys:
//   name, vendor, version, type (cpu or gpu), units, mhz, memory, allocation (the largest), fp64 (0 or 1)
//   uuid=N, pci_khr=BUS, pci_nv=BUS    what identifies it, and through which extension
//   pci_amd=BUS  it answers as ROCm does: with `board`, no UUID, no PCI domain, and work-groups of 256 unless a kernel
//                requires up to 1024
//   rocm=BUS     the same with AMD's vendor name. The driver obeys ROCR_VISIBLE_DEVICES, and then GPU_DEVICE_ORDINAL
//   mask=NAME    it obeys this variable of indices
//   busy=FILE    while the file exists it gives no context, like a card that another process holds in exclusive mode
//   available=0  it says that it is not available
//   local=N      its local memory has N bytes
//   delay=N      nanoseconds more for each work-item
//   slow_at=NAME each work-item of the kernel of this name takes 10 microseconds more
//   pace=N       a paced card: each work-item takes N picoseconds, if PoCL is quicker than that
//   pace_at=NAME only kernels whose names start so are paced
//   link=N       its copies move N megabytes a second in each direction, beside its kernels
//   refuse=N     launches with N work-items in a work-group are called invalid
//   constant=N   a __constant argument of more than N bytes is refused
//   lenient=1    a size without a value is taken for any buffer, as NVIDIA does
//   fail=N       launch N and all later ones return an error
//   fail_late=N  the same, but after the kernel has run
//   wrong=N      reads of N bytes or more return a flipped bit
//   abort=1      launches abort the process
//   signal=S     launch number `at` sends the signal to the process
//   stall=S      launch number `at` waits for so many seconds, and then runs
//   wake=N       it waits instead until the first device has had N launches
//   until=FILE   it waits instead until the file exists
//   builds=FILE  the options and the source of each build are appended to the file
//   hold=FILE    builds with -cl-kernel-arg-info, which clsel adds to its own, wait until the file exists
//   slow_blas=S  building the first of CLBlast's programs takes so many seconds more
//   full=1       buffers cannot be allocated
//   used=N       bytes that others hold. AMD's query tells what is free, and asking for more aborts the process
//   stuck=A      with `used`: in the memory of buffers from 1 MiB on, bit number A is always `level` (0 or 1)
//   alias=A      there, the 64-bit word number A is the same cell as the word `with`
//   line=B       there, address line B of the words is always 0
//   dump=FILE    such buffers are appended to the file when they are released
//   rank=R       only MPI rank R has these faults

#include <CL/cl_icd.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <deque>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <numeric>
#include <optional>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "card_memory.hpp"
#include "pacer.hpp"

namespace {

cl_icd_dispatch table;
// A copy, since `clsel exec` changes PoCL's own table.
std::optional<cl_icd_dispatch> pocl;
cl_device_id pocl_device = nullptr;
std::string gpu_library;
// From version 4 on, PoCL may abort when two queues run a kernel at once.
bool one_at_a_time = false;

struct Platform {
  const cl_icd_dispatch* dispatch = &table;
} platform;

struct Card {
  const cl_icd_dispatch* dispatch = &table;
  std::map<std::string, std::string> settings;
  std::atomic<std::uint64_t> launches = 0;
  CardMemory memory;
  std::array<Pacer::Time, 3> free_at{};  // Of its kernels, uploads and downloads.

  bool has(const char* key) const { return settings.contains(key); }
  std::uint64_t number(const char* key) const { return has(key) ? std::stoull(settings.at(key)) : 0; }
  std::uint64_t free_bytes() const { return number("memory") - number("used") - memory.bytes(); }
};

std::deque<Card> cards;
std::vector<Card*> listed;
constexpr std::size_t amd_group_size = 256;
constexpr std::size_t amd_required_group_size = 1024;
std::mutex mutex;
std::map<const void*, Card*> owners;

Card* as_card(cl_device_id device) {
  for (Card& card : cards) {
    if (static_cast<void*>(&card) == device) return &card;
  }
  return nullptr;
}

Card& owner_of(const void* object) {
  const std::lock_guard lock(mutex);
  return *owners.at(object);
}

// PoCL's objects stay PoCL's, but calls on them come here first.
template <class Object>
Object* adopt(Object* object, Card& card) {
  const std::lock_guard lock(mutex);
  if (object != nullptr) *reinterpret_cast<const cl_icd_dispatch**>(object) = &table;
  owners[object] = &card;
  return object;
}

struct Reply {
  std::size_t room;
  void* value;
  std::size_t* size;

  cl_int bytes(const void* data, std::size_t count) const {
    if (value != nullptr && room < count) return CL_INVALID_VALUE;
    if (value != nullptr) std::memcpy(value, data, count);
    if (size != nullptr) *size = count;
    return CL_SUCCESS;
  }
  cl_int text(const std::string& text) const { return bytes(text.c_str(), text.size() + 1); }
  template <class T>
  cl_int of(T number) const {
    const std::array<T, 1> held{number};
    return bytes(held.data(), sizeof held);
  }
};

cl_int platform_info(cl_platform_id, cl_platform_info what, std::size_t room, void* value, std::size_t* size) {
  return Reply{room, value, size}.text(what == CL_PLATFORM_EXTENSIONS ? "cl_khr_icd"
                                       : what == CL_PLATFORM_VERSION  ? "OpenCL 1.2 test"
                                       : what == CL_PLATFORM_PROFILE  ? "FULL_PROFILE"
                                                                      : "Test");
}

// A mask ends at its first entry that is no index.
void apply_mask(const char* variable) {
  const char* mask = std::getenv(variable);
  if (mask == nullptr) return;
  const std::vector<Card*> all = std::exchange(listed, {});
  std::istringstream entries(mask);
  for (std::size_t i = 0; entries >> i && i < all.size(); entries.ignore()) listed.push_back(all[i]);
}

cl_int device_ids(cl_platform_id, cl_device_type, cl_uint room, cl_device_id* devices, cl_uint* count) {
  if (count != nullptr) *count = static_cast<cl_uint>(listed.size());
  for (cl_uint i = 0; i < room && i < listed.size(); ++i) devices[i] = reinterpret_cast<cl_device_id>(listed[i]);
  return listed.empty() ? CL_DEVICE_NOT_FOUND : CL_SUCCESS;
}

std::string extensions_of(const Card& card) {
  std::string text = "cl_khr_global_int32_base_atomics";
  if (!card.has("fp64") || card.number("fp64") != 0) text += " cl_khr_fp64";
  for (const auto& [key, extension] : {std::pair{"uuid", " cl_khr_device_uuid"},
                                       {"pci_khr", " cl_khr_pci_bus_info"},
                                       {"pci_nv", " cl_nv_device_attribute_query"},
                                       {"pci_amd", " cl_amd_device_attribute_query"}}) {
    if (card.has(key)) text += extension;
  }
  return text;
}

cl_int device_info(cl_device_id device, cl_device_info what, std::size_t room, void* value, std::size_t* size) {
  const Card& card = *as_card(device);
  const Reply reply{room, value, size};
  const auto number = [&](const char* key) { return static_cast<cl_uint>(card.number(key)); };
  if (what == CL_DEVICE_VERSION && card.has("version")) return reply.text(card.settings.at("version"));
  if (what == CL_DEVICE_AVAILABLE && card.has("available")) return reply.of(number("available"));
  if (what == CL_DEVICE_LOCAL_MEM_SIZE && card.has("local")) return reply.of<cl_ulong>(card.number("local"));
  if (card.has("pci_amd")) {
    if (what == CL_DEVICE_UUID_KHR || what == CL_DEVICE_PCI_BUS_INFO_KHR) return CL_INVALID_VALUE;
    if (what == CL_DEVICE_BOARD_NAME_AMD) return reply.text(card.has("board") ? card.settings.at("board") : "");
    if (what == CL_DEVICE_MAX_WORK_GROUP_SIZE) return reply.of(amd_group_size);
    if (what == CL_DEVICE_MAX_WORK_GROUP_SIZE_AMD) return reply.of(amd_required_group_size);
    if (what == CL_DEVICE_MAX_WORK_ITEM_SIZES)
      return reply.of(std::array{amd_required_group_size, amd_required_group_size, amd_required_group_size});
  }
  switch (what) {
    case CL_DEVICE_PLATFORM: return reply.of(&platform);
    case CL_DEVICE_NAME: return reply.text(card.settings.at("name"));
    case CL_DEVICE_VENDOR: return reply.text(card.settings.at("vendor"));
    case CL_DRIVER_VERSION: return reply.text(card.settings.at("version"));
    case CL_DEVICE_TYPE:
      return reply.of<cl_device_type>(card.settings.at("type") == "cpu" ? CL_DEVICE_TYPE_CPU : CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_EXTENSIONS: return reply.text(extensions_of(card));
    case CL_DEVICE_MAX_COMPUTE_UNITS: return reply.of(number("units"));
    case CL_DEVICE_MAX_CLOCK_FREQUENCY: return reply.of(number("mhz"));
    case CL_DEVICE_GLOBAL_MEM_SIZE: return reply.of<cl_ulong>(card.number("memory"));
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE:
      return reply.of<cl_ulong>(card.number(card.has("allocation") ? "allocation" : "memory"));
    case CL_DEVICE_UUID_KHR: return reply.of(std::array<cl_uint, 4>{number("uuid"), 0, 0, 0});
    case CL_DEVICE_PCI_BUS_INFO_KHR: return reply.of(std::array<cl_uint, 4>{0, number("pci_khr"), 1, 2});
    case CL_DEVICE_HOST_UNIFIED_MEMORY: return reply.of<cl_bool>(card.settings.at("type") == "cpu");
    case CL_DEVICE_GLOBAL_FREE_MEMORY_AMD:
      return reply.of(std::array{card.free_bytes() >> 10U, card.free_bytes() >> 10U});
    case 0x4008: return reply.of(number("pci_nv"));
    case 0x4009: return reply.of<cl_uint>(1 << 3 | 2);
    case CL_DEVICE_TOPOLOGY_AMD:
      return reply.of(std::array<cl_uint, 6>{1, 0, 0, 0, 0, number("pci_amd") << 8U | 1U << 16U | 2U << 24U});
    default: return pocl->clGetDeviceInfo(pocl_device, what, room, value, size);
  }
}

Pacer& pacer() {
  static Pacer& one = *new Pacer(*pocl);
  return one;
}

cl_int profiling_info(cl_event event, cl_profiling_info what, std::size_t room, void* value, std::size_t* size) {
  const auto times = pacer().times_of(event);
  if (!times) return pocl->clGetEventProfilingInfo(event, what, room, value, size);
  const std::chrono::nanoseconds time =
      (what == CL_PROFILING_COMMAND_END ? times->second : times->first).time_since_epoch();
  return Reply{room, value, size}.of<cl_ulong>(static_cast<cl_ulong>(time.count()));
}

// Makes the command that was just enqueued end no sooner than the card's `engine` would have done it.
cl_int keep_pace(cl_command_queue queue, std::size_t engine, double seconds, std::span<const cl_event> waits,
                 bool blocking, cl_event* event) {
  const cl_int status = pacer().hold(queue, owner_of(queue).free_at.at(engine), seconds, waits, event);
  if (event != nullptr) adopt(*event, owner_of(queue));
  return blocking && status == CL_SUCCESS ? pocl->clFinish(queue) : status;
}

cl_int keep_link_pace(cl_command_queue queue, cl_int status, bool to_device, std::size_t bytes, bool blocking,
                      cl_event* event) {
  const Card& card = owner_of(queue);
  if (status != CL_SUCCESS || !card.has("link")) return status;
  return keep_pace(queue, to_device ? 1 : 2,
                   static_cast<double>(bytes) / 1e6 / static_cast<double>(card.number("link")), {}, blocking, event);
}

void wait_until(const std::function<bool()>& condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

bool has_appeared(const Card& card, const char* key) { return !card.has(key) || std::ifstream(card.settings.at(key)); }

// An option that gives each card builds of its own, which may run beside the others'.
std::string seat_of(const Card& card) {
  const auto own = std::ranges::find(cards, &card, [](const Card& other) { return &other; });
  return one_at_a_time ? " -DTEST_CARD=" + std::to_string(own - cards.begin()) : "";
}

cl_int build(cl_program program, cl_uint, const cl_device_id*, const char* options,
             void(CL_CALLBACK* notify)(cl_program, void*), void* user_data) {
  const Card& card = owner_of(program);
  const std::string given = options != nullptr ? options : "";
  if (card.has("builds")) {
    std::string source(1 << 16, '\0');
    pocl->clGetProgramInfo(program, CL_PROGRAM_SOURCE, source.size(), source.data(), nullptr);
    std::ofstream(card.settings.at("builds"), std::ios::app) << given << '\n' << source.c_str() << '\n';
  }
  if (given.find("-cl-kernel-arg-info") != std::string::npos) wait_until([&] { return has_appeared(card, "hold"); });
  const std::string own = given + seat_of(card);
  return pocl->clBuildProgram(program, 1, &pocl_device, own.c_str(), notify, user_data);
}

cl_int group_info(cl_kernel kernel, cl_device_id, cl_kernel_work_group_info what, std::size_t room, void* value,
                  std::size_t* size) {
  if (what != CL_KERNEL_WORK_GROUP_SIZE || !owner_of(kernel).has("pci_amd"))
    return pocl->clGetKernelWorkGroupInfo(kernel, pocl_device, what, room, value, size);
  std::array<std::size_t, 3> required{};
  group_info(kernel, nullptr, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof required, required.data(), nullptr);
  const std::size_t items = required[0] * required[1] * required[2];
  return Reply{room, value, size}.of(items > 0 ? std::min(items, amd_required_group_size) : amd_group_size);
}

cl_int check_group(const Card& card, cl_kernel kernel, std::span<const std::size_t> local) {
  std::size_t limit = 0;
  cl_ulong local_bytes = 0;
  if (card.has("local"))
    group_info(kernel, nullptr, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local_bytes, &local_bytes, nullptr);
  if (local_bytes > card.number("local")) return CL_OUT_OF_RESOURCES;
  if (!local.empty() && local[0] == card.number("refuse")) return CL_INVALID_WORK_GROUP_SIZE;
  if (!card.has("pci_amd")) return CL_SUCCESS;
  group_info(kernel, nullptr, CL_KERNEL_WORK_GROUP_SIZE, sizeof limit, &limit, nullptr);
  const std::size_t items = std::accumulate(local.begin(), local.end(), std::size_t{1}, std::multiplies());
  return items > limit ? CL_INVALID_WORK_GROUP_SIZE : CL_SUCCESS;
}

std::string name_of(cl_kernel kernel) {
  std::array<char, 256> name{};
  pocl->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, name.size(), name.data(), nullptr);
  return name.data();
}

std::uint64_t delay_of(const Card& card, cl_kernel kernel) {
  return card.number("delay") + (card.has("slow_at") && card.settings.at("slow_at") == name_of(kernel) ? 10000 : 0);
}

bool is_paced(const Card& card, cl_kernel kernel) {
  return card.has("pace") && (!card.has("pace_at") || name_of(kernel).starts_with(card.settings.at("pace_at")));
}

// For a paced card, which must not block its caller.
template <class Enqueue>
cl_int behind_last_kernel(cl_command_queue queue, std::span<const cl_event> waits, cl_event* event, Enqueue enqueue) {
  static std::mutex turn;
  static auto& last_kernels = *new std::map<cl_context, cl_event>;
  cl_context context = nullptr;
  pocl->clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, nullptr);
  const std::lock_guard lock(turn);
  cl_event& last = last_kernels[context];
  std::vector all(waits.begin(), waits.end());
  if (last != nullptr) all.push_back(last);
  cl_event own = nullptr;
  const cl_int status = enqueue(static_cast<cl_uint>(all.size()), all.empty() ? nullptr : all.data(), &own);
  if (status != CL_SUCCESS) return status;
  if (last != nullptr) pocl->clReleaseEvent(last);
  last = own;
  if (event != nullptr) pocl->clRetainEvent(*event = own);
  return status;
}

cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const std::size_t* offset,
              const std::size_t* global, const std::size_t* local, cl_uint waits, const cl_event* wait_list,
              cl_event* event) {
  Card& card = owner_of(queue);
  const std::uint64_t number = ++card.launches;
  if (card.has("abort")) std::abort();
  if (number == card.number("at")) {
    if (const auto signal = static_cast<int>(card.number("signal")); signal != 0) {
      // PoCL's LLVM would catch it.
      std::signal(signal, SIG_DFL);
      std::raise(signal);
    }
    std::this_thread::sleep_for(std::chrono::seconds(card.number("stall")));
    wait_until([&] { return cards[0].launches >= card.number("wake") && has_appeared(card, "until"); });
  }
  if (card.has("fail") && number >= card.number("fail")) return CL_OUT_OF_RESOURCES;
  if (const cl_int refusal = check_group(card, kernel, {local, local != nullptr ? dimensions : 0})) return refusal;
  std::size_t items = 1;
  for (cl_uint d = 0; d < dimensions; ++d) items *= global[d];
  std::this_thread::sleep_for(std::chrono::nanoseconds(items * delay_of(card, kernel)));
  const auto enqueue = [&](cl_uint count, const cl_event* list, cl_event* own) {
    return pocl->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, count, list, own);
  };
  const cl_int status = one_at_a_time && is_paced(card, kernel)
                            ? behind_last_kernel(queue, {wait_list, waits}, event, enqueue)
                            : enqueue(waits, wait_list, event);
  if (event != nullptr && card.has("fail_late") && number >= card.number("fail_late")) adopt(*event, card);
  if (is_paced(card, kernel) && status == CL_SUCCESS)
    return keep_pace(queue, 0, 1e-12 * static_cast<double>(items * card.number("pace")), {wait_list, waits}, false,
                     event);
  if (card.has("stuck") || card.has("alias") || card.has("line") || one_at_a_time) pocl->clFinish(queue);
  if (card.has("stuck")) card.memory.stick(card.number("stuck"), card.number("level") != 0);
  if (card.has("alias")) card.memory.alias(card.number("alias"), card.number("with"));
  if (card.has("line")) card.memory.ground(card.number("line"));
  return status;
}

cl_int set_argument(cl_kernel kernel, cl_uint position, std::size_t size, const void* value) {
  cl_kernel_arg_address_qualifier space = 0;
  std::size_t bytes = 0;
  const std::uint64_t limit = owner_of(kernel).number("constant");
  if (limit > 0)
    pocl->clGetKernelArgInfo(kernel, position, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof space, &space, nullptr);
  if (space == CL_KERNEL_ARG_ADDRESS_CONSTANT)
    pocl->clGetMemObjectInfo(*static_cast<const cl_mem*>(value), CL_MEM_SIZE, sizeof bytes, &bytes, nullptr);
  if (bytes > limit) return CL_OUT_OF_RESOURCES;
  const cl_int status = pocl->clSetKernelArg(kernel, position, size, value);
  const bool retries = status != CL_SUCCESS && value == nullptr && owner_of(kernel).has("lenient");
  return retries ? pocl->clSetKernelArg(kernel, position, sizeof(cl_mem), nullptr) : status;
}

cl_mem create_buffer(cl_context context, cl_mem_flags flags, std::size_t bytes, void* host, cl_int* status) {
  Card& card = owner_of(context);
  if (card.has("full")) {
    *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return nullptr;
  }
  if (!card.has("used") || bytes < 1 << 20) return pocl->clCreateBuffer(context, flags, bytes, host, status);
  if (bytes > card.free_bytes()) std::abort();
  void* block = card.memory.allocate(bytes, card.has("dump") ? card.settings.at("dump") : "");
  cl_mem buffer = pocl->clCreateBuffer(context, flags | CL_MEM_USE_HOST_PTR, bytes, block, status);
  pocl->clSetMemObjectDestructorCallback(buffer, CardMemory::release, block);
  return buffer;
}

cl_program create_program(cl_context context, cl_uint count, const char** texts, const std::size_t* sizes,
                          cl_int* status) {
  static std::atomic<bool> waited = false;
  Card& card = owner_of(context);
  if (card.has("slow_blas") && std::strstr(texts[0], "PRECISION") != nullptr && !waited.exchange(true))
    std::this_thread::sleep_for(std::chrono::seconds(card.number("slow_blas")));
  return adopt(pocl->clCreateProgramWithSource(context, count, texts, sizes, status), card);
}

// Only the events of paced commands, and of launches that fail late, are adopted. A driver may also give an event the
// dispatch table of its queue.
cl_int wait_for_events(cl_uint count, const cl_event* events) {
  const cl_int status = pocl->clWaitForEvents(count, events);
  const std::lock_guard lock(mutex);
  const auto owner = owners.find(events[0]);
  return owner != owners.end() && owner->second->has("fail_late") ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
                                                                  : status;
}

cl_int read(cl_command_queue queue, cl_mem buffer, cl_bool blocking, std::size_t offset, std::size_t bytes, void* to,
            cl_uint waits, const cl_event* wait_list, cl_event* event) {
  const bool wrong = owner_of(queue).has("wrong") && bytes >= owner_of(queue).number("wrong");
  const cl_int status =
      pocl->clEnqueueReadBuffer(queue, buffer, wrong ? CL_TRUE : blocking, offset, bytes, to, waits, wait_list, event);
  if (wrong) static_cast<unsigned char*>(to)[bytes / 2] ^= 1U;
  return keep_link_pace(queue, status, false, bytes, blocking != 0, event);
}

cl_int write(cl_command_queue queue, cl_mem buffer, cl_bool blocking, std::size_t offset, std::size_t bytes,
             const void* from, cl_uint waits, const cl_event* wait_list, cl_event* event) {
  const cl_int status =
      pocl->clEnqueueWriteBuffer(queue, buffer, blocking, offset, bytes, from, waits, wait_list, event);
  return keep_link_pace(queue, status, true, bytes, blocking != 0, event);
}

// Like NVIDIA's driver, this wants the last row's whole pitch inside the buffer.
template <auto Call, bool ToDevice, class Host>
cl_int copy_rows(cl_command_queue queue, cl_mem buffer, cl_bool blocking, const std::size_t* origin,
                 const std::size_t* host_origin, const std::size_t* region, std::size_t pitch, std::size_t slice_pitch,
                 std::size_t host_pitch, std::size_t host_slice_pitch, Host* host, cl_uint waits,
                 const cl_event* wait_list, cl_event* event) {
  std::size_t size = 0;
  pocl->clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, nullptr);
  if (origin[0] + region[0] > pitch || (origin[1] + region[1]) * pitch > size) return CL_INVALID_VALUE;
  const cl_int status = (*pocl.*Call)(queue, buffer, blocking, origin, host_origin, region, pitch, slice_pitch,
                                      host_pitch, host_slice_pitch, host, waits, wait_list, event);
  return keep_link_pace(queue, status, ToDevice, region[0] * region[1] * region[2], blocking != 0, event);
}

void fill_table() {
  table = *pocl;
  table.clGetPlatformInfo = platform_info;
  table.clGetDeviceIDs = device_ids;
  table.clGetDeviceInfo = device_info;
  table.clEnqueueNDRangeKernel = launch;
  table.clWaitForEvents = wait_for_events;
  table.clEnqueueReadBuffer = read;
  table.clEnqueueWriteBuffer = write;
  table.clEnqueueReadBufferRect = copy_rows<&cl_icd_dispatch::clEnqueueReadBufferRect, false, void>;
  table.clEnqueueWriteBufferRect = copy_rows<&cl_icd_dispatch::clEnqueueWriteBufferRect, true, const void>;
  table.clGetEventProfilingInfo = profiling_info;
  table.clRetainDevice = table.clReleaseDevice = [](cl_device_id) { return CL_SUCCESS; };
  table.clCreateContext = [](const cl_context_properties*, cl_uint, const cl_device_id* devices, auto, void*,
                             cl_int* status) -> cl_context {
    if (const Card& card = *as_card(devices[0]); card.has("busy") && has_appeared(card, "busy")) {
      if (status != nullptr) *status = CL_INVALID_DEVICE;
      return nullptr;
    }
    return adopt(pocl->clCreateContext(nullptr, 1, &pocl_device, nullptr, nullptr, status), *as_card(devices[0]));
  };
  table.clCreateCommandQueue = [](cl_context context, cl_device_id, cl_command_queue_properties properties,
                                  cl_int* status) {
    // PoCL's profiling would not see the delay.
    if (owner_of(context).has("delay") || owner_of(context).has("slow_at")) properties = 0;
    return adopt(pocl->clCreateCommandQueue(context, pocl_device, properties, status), owner_of(context));
  };
  table.clCreateBuffer = create_buffer;
  table.clSetKernelArg = set_argument;
  table.clCreateProgramWithSource = create_program;
  table.clCompileProgram = [](cl_program program, cl_uint, const cl_device_id*, auto... rest) {
    return pocl->clCompileProgram(program, 1, &pocl_device, rest...);
  };
  table.clLinkProgram = [](cl_context context, cl_uint, const cl_device_id*, auto... rest) {
    return adopt(pocl->clLinkProgram(context, 1, &pocl_device, rest...), owner_of(context));
  };
  table.clBuildProgram = build;
  table.clGetProgramBuildInfo = [](cl_program program, cl_device_id, auto... rest) {
    return pocl->clGetProgramBuildInfo(program, pocl_device, rest...);
  };
  table.clCreateKernel = [](cl_program program, auto... rest) {
    return adopt(pocl->clCreateKernel(program, rest...), owner_of(program));
  };
  table.clGetKernelWorkGroupInfo = group_info;
}

void read_cards() {
  Dl_info self{};
  dladdr(&table, &self);
  std::ifstream file(std::string(self.dli_fname) + ".conf");
  for (std::string line; std::getline(file, line);) {
    if (line == "crash") std::abort();
    if (line == "hang") std::this_thread::sleep_for(std::chrono::seconds(60));
    if (line.starts_with("gpu ")) {
      gpu_library = line.substr(4);
      continue;
    }
    if (line == "null") {
      listed.push_back(nullptr);
      continue;
    }
    Card& card = *listed.emplace_back(&cards.emplace_back());
    card.settings = {{"name", "Card"}, {"vendor", "Test"}, {"version", "1"},        {"type", "gpu"},
                     {"units", "1"},   {"mhz", "1000"},    {"memory", "1073741824"}};
    std::istringstream pairs(line);
    for (std::string pair; std::getline(pairs, pair, ';');)
      card.settings[pair.substr(0, pair.find('='))] = pair.substr(pair.find('=') + 1);
    if (card.has("rocm")) {
      card.settings["pci_amd"] = card.settings["rocm"];
      card.settings["vendor"] = "Advanced Micro Devices, Inc.";
    }
    const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
    if (card.has("rank") && card.settings.at("rank") != (rank != nullptr ? rank : "0")) {
      for (const char* fault : {"fail", "fail_late", "wrong", "abort", "at", "full"}) card.settings.erase(fault);
    }
  }
  if (cards.empty()) return;
  if (cards[0].has("mask")) apply_mask(cards[0].settings.at("mask").c_str());
  if (cards[0].has("rocm")) apply_mask("ROCR_VISIBLE_DEVICES"), apply_mask("GPU_DEVICE_ORDINAL");
}

bool start() {
  read_cards();
  void* library = dlopen(gpu_library.empty() ? "libpocl.so.2" : gpu_library.c_str(), RTLD_LAZY);
  if (library == nullptr) return false;
  const auto lookup = reinterpret_cast<void* (*)(const char*)>(dlsym(library, "clGetExtensionFunctionAddress"));
  cl_platform_id pocl_platform = nullptr;
  reinterpret_cast<clIcdGetPlatformIDsKHR_fn>(lookup("clIcdGetPlatformIDsKHR"))(1, &pocl_platform, nullptr);
  pocl = **reinterpret_cast<const cl_icd_dispatch**>(pocl_platform);
  fill_table();
  const cl_device_type type = gpu_library.empty() ? CL_DEVICE_TYPE_CPU : CL_DEVICE_TYPE_GPU;
  if (pocl->clGetDeviceIDs(pocl_platform, type, 1, &pocl_device, nullptr) != CL_SUCCESS) return false;
  std::array<char, 256> version{};
  pocl->clGetDeviceInfo(pocl_device, CL_DRIVER_VERSION, version.size(), version.data(), nullptr);
  one_at_a_time = gpu_library.empty() && std::strtol(version.data(), nullptr, 10) >= 4;
  return true;
}

cl_int platform_ids(cl_uint room, cl_platform_id* platforms, cl_uint* count) {
  static const bool started = start();
  if (count != nullptr) *count = started ? 1 : 0;
  if (room > 0) platforms[0] = reinterpret_cast<cl_platform_id>(&platform);
  return started ? CL_SUCCESS : CL_PLATFORM_NOT_FOUND_KHR;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) void* clGetExtensionFunctionAddress(const char* func_name) {
  if (std::strcmp(func_name, "clGetPlatformInfo") == 0) return reinterpret_cast<void*>(platform_info);
  return std::strcmp(func_name, "clIcdGetPlatformIDsKHR") == 0 ? reinterpret_cast<void*>(platform_ids) : nullptr;
}
