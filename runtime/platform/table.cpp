

#include <array>
#include <bit>
#include <cstdio>

#include "platform/objects.hpp"

namespace clsel::icd {
namespace {

// Whatever its arguments are, since the caller cleans them up.
cl_int not_offered() { return CL_INVALID_OPERATION; }

// For entries that make an object: `Skipped` arguments, none of them floating, come before the place for the code.
template <std::size_t... Skipped>
void* makes_nothing(decltype(Skipped)..., cl_int* code) {
  if (code != nullptr) *code = CL_INVALID_OPERATION;
  return nullptr;
}

template <std::size_t Arguments, class Slot>
void refuse_to_make(Slot& slot) {
  slot = []<std::size_t... Skipped>(std::index_sequence<Skipped...>) {
    return reinterpret_cast<Slot>(reinterpret_cast<void*>(makes_nothing<Skipped...>));
  }
  (std::make_index_sequence<Arguments - 1>());
}

cl_icd_dispatch make_table() {
  // Loaders call entries without looking, also those of later versions.
  std::array<cl_int (*)(), sizeof(cl_icd_dispatch) / sizeof(void*)> slots{};
  slots.fill(not_offered);
  auto made = std::bit_cast<cl_icd_dispatch>(slots);
  refuse_to_make<4>(made.clCreateFromGLBuffer);
  refuse_to_make<4>(made.clCreateFromGLRenderbuffer);
  refuse_to_make<6>(made.clCreateFromGLTexture);
  refuse_to_make<6>(made.clCreateFromGLTexture2D);
  refuse_to_make<6>(made.clCreateFromGLTexture3D);
  refuse_to_make<3>(made.clCreateEventFromGLsyncKHR);
  refuse_to_make<6>(made.clCreatePipe);
  refuse_to_make<4>(made.clCreateProgramWithIL);
  made.clGetPipeInfo = [](auto...) { return CL_INVALID_MEM_OBJECT; };
  made.clSVMAlloc = [](auto...) -> void* { return nullptr; };
  for (const auto add :
       {add_platform_entries, add_context_entries, add_event_entries, add_memory_entries, add_transfer_entries,
        add_image_entries, add_image_transfer_entries, add_sampler_entries, add_program_entries, add_kernel_entries})
    add(made);
  return made;
}

}  // namespace

const cl_icd_dispatch& table() {
  static const cl_icd_dispatch made = make_table();
  return made;
}

cl_int code_of_exception() noexcept {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return refusal.code;
  } catch (const std::bad_alloc&) {
    return CL_OUT_OF_HOST_MEMORY;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "clsel: %s\n", error.what());
    return CL_OUT_OF_RESOURCES;
  }
}

}  // namespace clsel::icd
