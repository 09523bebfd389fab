#include "opencl/device_queries.hpp"

#include <algorithm>

namespace clsel {
namespace {

std::vector<DeviceQuery> make_queries() {
  std::vector<DeviceQuery> queries;
  const auto add = [&](std::size_t bytes, Combine combine, std::initializer_list<cl_device_info> all,
                       std::string_view extension = {}) {
    for (const cl_device_info what : all) queries.push_back({what, bytes, combine, extension});
  };
  add(4, Combine::best,
      {CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR, CL_DEVICE_PREFERRED_VECTOR_WIDTH_SHORT,
       CL_DEVICE_PREFERRED_VECTOR_WIDTH_INT, CL_DEVICE_PREFERRED_VECTOR_WIDTH_LONG,
       CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT, CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR, CL_DEVICE_NATIVE_VECTOR_WIDTH_SHORT,
       CL_DEVICE_NATIVE_VECTOR_WIDTH_INT, CL_DEVICE_NATIVE_VECTOR_WIDTH_LONG, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT,
       CL_DEVICE_GLOBAL_MEM_CACHE_TYPE, CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE, CL_DEVICE_LOCAL_MEM_TYPE});
  add(8, Combine::best, {CL_DEVICE_GLOBAL_MEM_CACHE_SIZE, CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE});
  add(4, Combine::best, {CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE, CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE}, "cl_khr_fp64");
  add(4, Combine::best, {CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF, CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF}, "cl_khr_fp16");
  add(4, Combine::agreed, {CL_DEVICE_VENDOR_ID});
  add(4, Combine::least,
      {CL_DEVICE_ERROR_CORRECTION_SUPPORT, CL_DEVICE_IMAGE_SUPPORT, CL_DEVICE_MAX_READ_IMAGE_ARGS,
       CL_DEVICE_MAX_WRITE_IMAGE_ARGS, CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS, CL_DEVICE_MAX_SAMPLERS,
       CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT, CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT});
  add(8, Combine::least,
      {CL_DEVICE_IMAGE2D_MAX_WIDTH, CL_DEVICE_IMAGE2D_MAX_HEIGHT, CL_DEVICE_IMAGE3D_MAX_WIDTH,
       CL_DEVICE_IMAGE3D_MAX_HEIGHT, CL_DEVICE_IMAGE3D_MAX_DEPTH, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE,
       CL_DEVICE_IMAGE_MAX_ARRAY_SIZE, CL_DEVICE_PRINTF_BUFFER_SIZE});
  add(4, Combine::greatest,
      {CL_DEVICE_PREFERRED_PLATFORM_ATOMIC_ALIGNMENT, CL_DEVICE_PREFERRED_GLOBAL_ATOMIC_ALIGNMENT,
       CL_DEVICE_PREFERRED_LOCAL_ATOMIC_ALIGNMENT});
  add(8, Combine::common_bits, {CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES, CL_DEVICE_ATOMIC_FENCE_CAPABILITIES});
  add(8, Combine::common_bits, {CL_DEVICE_HALF_FP_CONFIG}, "cl_khr_fp16");

  constexpr std::string_view nvidia = "cl_nv_device_attribute_query";
  add(4, Combine::agreed,
      {CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV, CL_DEVICE_WARP_SIZE_NV}, nvidia);
  add(4, Combine::least, {CL_DEVICE_REGISTERS_PER_BLOCK_NV, CL_DEVICE_GPU_OVERLAP_NV, CL_DEVICE_INTEGRATED_MEMORY_NV},
      nvidia);
  add(4, Combine::greatest, {CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV}, nvidia);
  add(4, Combine::best, {copy_engines_nv, pci_bus_nv, pci_slot_nv, pci_domain_nv}, nvidia);

  constexpr std::string_view amd = "cl_amd_device_attribute_query";
  add(4, Combine::agreed,
      {CL_DEVICE_SIMD_PER_COMPUTE_UNIT_AMD, CL_DEVICE_SIMD_WIDTH_AMD, CL_DEVICE_SIMD_INSTRUCTION_WIDTH_AMD,
       CL_DEVICE_WAVEFRONT_WIDTH_AMD, CL_DEVICE_GFXIP_MAJOR_AMD, CL_DEVICE_GFXIP_MINOR_AMD},
      amd);
  add(4, Combine::least,
      {CL_DEVICE_GLOBAL_MEM_CHANNELS_AMD, CL_DEVICE_GLOBAL_MEM_CHANNEL_BANKS_AMD,
       CL_DEVICE_GLOBAL_MEM_CHANNEL_BANK_WIDTH_AMD, CL_DEVICE_LOCAL_MEM_SIZE_PER_COMPUTE_UNIT_AMD,
       CL_DEVICE_LOCAL_MEM_BANKS_AMD},
      amd);
  return queries;
}

}  // namespace

std::span<const DeviceQuery> device_queries() {
  // Programs ask from their exit handlers too.
  static const auto& queries = *new auto(make_queries());
  return queries;
}

std::vector<DeviceAnswer> ask_device_queries(cl_device_id device, const std::vector<std::string>& extensions) {
  std::vector<DeviceAnswer> answers;
  for (const DeviceQuery& query : device_queries()) {
    std::uint64_t value = 0;
    if ((query.extension.empty() || std::ranges::count(extensions, query.extension) > 0) &&
        cl::about(device, query.what)(query.bytes, &value, nullptr) == CL_SUCCESS)
      answers.push_back({query.what, value});
  }
  return answers;
}

}  // namespace clsel
