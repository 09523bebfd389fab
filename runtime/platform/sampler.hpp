#pragma once

#include "model/image.hpp"
#include "platform/context.hpp"

namespace clsel::icd {

struct Sampler : ListedObject<Sampler, cl_sampler, CL_INVALID_SAMPLER> {
  std::shared_ptr<Context> context;
  SamplerModes modes;
  std::vector<cl_ulong> properties;
};

}  // namespace clsel::icd
