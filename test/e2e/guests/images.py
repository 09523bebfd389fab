"""Works on images of every type, and saves all that it reads back in the file that is named."""

import ctypes
import sys

import numpy as np
import pyopencl as cl
from pyopencl import _cl as calls  # The public `enqueue_copy` takes only two types of image.

SOURCE = """
__constant sampler_t edge = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
#define X (int)get_global_id(0)
#define Y (int)get_global_id(1)
#define Z (int)get_global_id(2)
kernel void line(read_only image1d_t in, write_only image1d_t out, sampler_t given) {
  write_imageui(out, X, read_imageui(in, given, X - 3) + read_imageui(in, edge, X + 1));
}
kernel void in_buffer(read_only image1d_buffer_t in, write_only image1d_buffer_t out, sampler_t given) {
  write_imageui(out, X, read_imageui(in, 511 - X));
}
kernel void lines(read_only image1d_array_t in, write_only image1d_array_t out, sampler_t given) {
  write_imageui(out, (int2)(X, Y), read_imageui(in, given, (int2)(X - 3, Y / 2)));
}
kernel void plane(read_only image2d_t in, write_only image2d_t out, sampler_t given) {
  const int2 at = (int2)(X, Y);
  if (Y < get_image_height(out) - 2)
    write_imageui(out, at, read_imageui(in, given, at - 3) + read_imageui(in, edge, at + 1));
}
kernel void planes(read_only image2d_array_t in, write_only image2d_array_t out, sampler_t given) {
  write_imageui(out, (int4)(X, Y, Z, 0), read_imageui(in, given, (int4)(X - 3, Y, Z / 2, 0)));
}
kernel void volume(read_only image3d_t in, global uint4* out, sampler_t given) {
  out[(Z * get_image_height(in) + Y) * get_image_width(in) + X] = read_imageui(in, given, (int4)(X, Y - 1, Z + 1, 0));
}
kernel void scattered(read_only image2d_t in, write_only image2d_t out, sampler_t given) {
  write_imageui(out, (int2)(X, Y * 7 % 32), read_imageui(in, given, (int2)(X, Y)));
}
"""
Type, Flags, Order, Channel = cl.mem_object_type, cl.mem_flags, cl.channel_order, cl.channel_type
KERNELS = {
    "line": (Type.IMAGE1D, (512,)),
    "in_buffer": (Type.IMAGE1D_BUFFER, (512,)),
    "lines": (Type.IMAGE1D_ARRAY, (16, 32)),
    "plane": (Type.IMAGE2D, (16, 32)),
    "planes": (Type.IMAGE2D_ARRAY, (16, 4, 8)),
    "volume": (Type.IMAGE3D, (16, 4, 8)),
    "scattered": (Type.IMAGE2D, (16, 32)),
}
BYTES = cl.ImageFormat(Order.RGBA, Channel.UNSIGNED_INT8)

create_image = ctypes.CDLL("libOpenCL.so.1").clCreateImage
create_image.restype, create_image.argtypes = ctypes.c_void_p, [ctypes.c_void_p] * 6
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
random = np.random.default_rng(1)
results = {}


def noise(size):
    return random.integers(0, 100, (*size[::-1], 4), dtype=np.uint8)


def image_of(kind, size, image_format=BYTES, flags=Flags.READ_WRITE, pixels=None, row_pitch=0):
    """Through the loader, since PyOpenCL gives every array of lines one layer."""
    storage = cl.Buffer(context, flags, hostbuf=pixels) if kind == Type.IMAGE1D_BUFFER else None
    description = np.uint64([kind, *(*size, 1, 1)[:3], size[-1], row_pitch, 0, 0, storage.int_ptr if storage else 0])
    numbers = np.uint32([image_format.channel_order, image_format.channel_data_type])
    host = None if storage or pixels is None else pixels.ctypes.data
    handle = create_image(context.int_ptr, 0 if storage else flags, numbers.ctypes, description.ctypes, host, None)
    return cl.Image.from_int_ptr(handle, retain=False)


def contents(image, size, pixel_bytes=4):
    pixels = np.empty((*size[::-1], pixel_bytes), np.uint8)
    calls._enqueue_read_image(queue, image, (0,) * len(size), size, pixels)
    return pixels


def launch(name, kind, size):
    source, target = (image_of(kind, size, flags=Flags.COPY_HOST_PTR, pixels=noise(size)) for _ in range(2))
    kernel = getattr(program, name)
    local = (4, 2, 1)[: len(size)]
    if name == "volume":
        values = np.empty((*size, 4), np.uint32)
        buffer = cl.Buffer(context, Flags.WRITE_ONLY, values.nbytes)
        kernel(queue, size, local, source, buffer, sampler)
        cl.enqueue_copy(queue, values, buffer)
        return values
    for _ in range(3):
        kernel(queue, size, local, source, target, sampler)
        source, target = target, source
    return contents(source, size)


def check_transfers(kind, size):
    """Against NumPy, since PoCL refuses some of these."""
    models = [noise(size), noise(size)]
    image, other = (image_of(kind, size, flags=Flags.COPY_HOST_PTR, pixels=model) for model in models)
    corner, inner, part = (0,) * len(size), (1,) * len(size), tuple(side // 2 for side in size)
    buffer = cl.Buffer(context, Flags.READ_WRITE, 8 + 4 * int(np.prod(part)))

    def at(origin):
        return tuple(slice(first, first + count) for first, count in zip(origin, part, strict=True))[::-1]

    models[0][at(inner)] = written = noise(part)
    calls._enqueue_write_image(queue, image, inner, part, written)
    models[1][at(inner)] = models[0][at(corner)]
    calls._enqueue_copy_image(queue, image, other, corner, inner, part)
    models[0][at(part)] = models[1][at(inner)]
    calls._enqueue_copy_image_to_buffer(queue, other, buffer, inner, part, 8)
    calls._enqueue_copy_buffer_to_image(queue, buffer, image, 8, part, part)
    assert np.array_equal([contents(image, size), contents(other, size)], models), (kind, size)


def through_padded_host_memory():
    host = noise((20, 32))
    image = image_of(Type.IMAGE2D, (16, 32), flags=Flags.USE_HOST_PTR, pixels=host, row_pitch=80)
    other = image_of(Type.IMAGE2D, (16, 32), flags=Flags.COPY_HOST_PTR, pixels=noise((16, 32)))
    program.plane(queue, (16, 32), (4, 2), other, image, sampler)
    flags = cl.map_flags.READ | cl.map_flags.WRITE
    mapped, _, row_pitch, _ = cl.enqueue_map_image(
        queue, image, flags, (2, 3), (8, 5), (5, 32), np.uint8, strides=(80, 1)
    )
    assert (row_pitch, mapped.ctypes.data) == (80, host[3, 2].ctypes.data)
    mapped += 1
    mapped.base.release(queue)
    return contents(image, (16, 32))


def check_fill(channel, colour, expected):
    """Against the specification's rounding and saturation, since PoCL truncates."""
    image = image_of(Type.IMAGE2D, (4, 4), cl.ImageFormat(Order.RGBA, channel))
    cl.enqueue_fill_image(queue, image, np.zeros(4, colour.dtype), (0, 0), (4, 4))
    cl.enqueue_fill_image(queue, image, colour, (1, 1), (2, 3))
    model = np.zeros((4, 4, 4), expected.dtype)
    model[1:, 1:3] = expected
    assert np.array_equal(contents(image, (4, 4), expected.nbytes).view(expected.dtype), model), channel


program = cl.Program(context, SOURCE).build(cache_dir=False)
sampler = cl.Sampler(context, False, cl.addressing_mode.CLAMP, cl.filter_mode.NEAREST)
for name, (kind, size) in KERNELS.items():
    results[name] = launch(name, kind, size)
results["host"] = through_padded_host_memory()
np.savez(sys.argv[1], **results)
if "--transfers" in sys.argv:
    for kind, size in KERNELS.values():
        check_transfers(kind, size)
    floats, integers = np.float32([0.25, -0.7, 2, 0.999]), np.int32([5, -200, 70000, 127])
    check_fill(Channel.UNORM_INT8, floats, np.uint8([64, 0, 255, 255]))
    check_fill(Channel.SNORM_INT16, floats, np.int16([8192, -22937, 32767, 32734]))
    check_fill(Channel.FLOAT, floats, floats)
    check_fill(Channel.SIGNED_INT8, integers, np.int8([5, -128, 127, 127]))
    check_fill(Channel.UNSIGNED_INT16, integers, np.uint16([5, 65535, 65535, 127]))
