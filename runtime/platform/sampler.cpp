#include "platform/sampler.hpp"

#include <set>

#include "platform/backend.hpp"

namespace clsel::icd {
namespace {

cl_sampler make_sampler(cl_context context, SamplerModes modes, std::vector<cl_ulong> properties) {
  const auto sampler = std::make_shared<Sampler>();
  sampler->context = Context::share(context);
  require(Backend::get().device.has_images(), CL_INVALID_OPERATION);
  require(modes.normalized <= CL_TRUE && modes.addressing >= CL_ADDRESS_NONE &&
          modes.addressing <= CL_ADDRESS_MIRRORED_REPEAT &&
          (modes.filter == CL_FILTER_NEAREST || modes.filter == CL_FILTER_LINEAR));
  sampler->modes = modes;
  sampler->properties = std::move(properties);
  return sampler->publish();
}

cl_sampler create_sampler(cl_context context, cl_bool normalized, cl_addressing_mode addressing,
                          cl_filter_mode filter) {
  return make_sampler(context, {normalized, addressing, filter}, {});
}

cl_sampler sampler_with_properties(cl_context context, const cl_sampler_properties* list) {
  SamplerModes modes{CL_TRUE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST};
  const std::vector<cl_ulong> properties = property_list(list);
  std::set<cl_ulong> seen;
  for (std::size_t i = 0; i + 1 < properties.size(); i += 2) {
    std::uint32_t* mode = properties[i] == CL_SAMPLER_NORMALIZED_COORDS ? &modes.normalized
                          : properties[i] == CL_SAMPLER_ADDRESSING_MODE ? &modes.addressing
                          : properties[i] == CL_SAMPLER_FILTER_MODE     ? &modes.filter
                                                                        : nullptr;
    require(mode != nullptr && properties[i + 1] <= UINT32_MAX && seen.insert(properties[i]).second);
    *mode = static_cast<std::uint32_t>(properties[i + 1]);
  }
  return make_sampler(context, modes, properties);
}

void sampler_info(cl_sampler handle, cl_sampler_info what, std::size_t room, void* value, std::size_t* size) {
  Sampler& sampler = Sampler::of(handle);
  const Answer answer{room, value, size};
  switch (what) {
    case CL_SAMPLER_REFERENCE_COUNT: return answer.as<cl_uint>(sampler.references());
    case CL_SAMPLER_CONTEXT: return answer.as<cl_context>(sampler.context->handle());
    case CL_SAMPLER_NORMALIZED_COORDS: return answer.as<cl_bool>(sampler.modes.normalized);
    case CL_SAMPLER_ADDRESSING_MODE: return answer.as<cl_addressing_mode>(sampler.modes.addressing);
    case CL_SAMPLER_FILTER_MODE: return answer.as<cl_filter_mode>(sampler.modes.filter);
    case CL_SAMPLER_PROPERTIES: return answer.list(sampler.properties);
    default: throw Refusal{CL_INVALID_VALUE};
  }
}

}  // namespace

void add_sampler_entries(cl_icd_dispatch& table) {
  table.clCreateSampler = entry<create_sampler>;
  table.clCreateSamplerWithProperties = entry<sampler_with_properties>;
  table.clRetainSampler = entry<Sampler::retain>;
  table.clReleaseSampler = entry<Sampler::release>;
  table.clGetSamplerInfo = entry<sampler_info>;
}

}  // namespace clsel::icd
