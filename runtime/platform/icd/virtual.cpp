// The driver that `clsel exec --split` gives to loaders: one OpenCL 3.0 platform with one device.

#include "platform/objects.hpp"

// The linker sends this library's static destructors here. They must never run, since the program's may come later.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __wrap___cxa_atexit(void (*)(void*), void*, void*) { return 0; }

extern "C" __attribute__((visibility("default"))) void* clGetExtensionFunctionAddress(const char* func_name) {
  return clsel::icd::table().clGetExtensionFunctionAddress(func_name);
}
