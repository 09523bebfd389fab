// The driver that `clsel exec --split` gives to loaders: one OpenCL 1.2 platform with one device.

#include "platform/objects.hpp"

extern "C" __attribute__((visibility("default"))) void* clGetExtensionFunctionAddress(const char* func_name) {
  return clsel::icd::table().clGetExtensionFunctionAddress(func_name);
}
