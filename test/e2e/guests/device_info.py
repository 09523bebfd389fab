"""Prints the first device's answers to the queries that are given as numbers, as a JSON list of hexadecimal bytes."""

import ctypes
import json
import sys

ALL_TYPES = ctypes.c_ulong(0xFFFFFFFF)

opencl = ctypes.CDLL("libOpenCL.so.1")
platform, device, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t()
assert opencl.clGetPlatformIDs(1, ctypes.byref(platform), None) == 0
assert opencl.clGetDeviceIDs(platform, ALL_TYPES, 1, ctypes.byref(device), None) == 0
answers = []
for query in sys.argv[1:]:
    value = ctypes.create_string_buffer(4096)
    assert opencl.clGetDeviceInfo(device, int(query), ctypes.c_size_t(len(value)), value, ctypes.byref(size)) == 0
    answers.append(value.raw[: size.value].hex())
print(json.dumps(answers))
