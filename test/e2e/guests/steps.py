"""Runs steps of one kernel, and checks each. After the first three it makes the file `started`, and it ends thirty
steps after the path that is its first argument has appeared. With "--wrong", it first gives wrong arguments."""

import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

SOURCE = "kernel void step_on(global int* x, global int* no, local int* l, int atoms) { x[get_global_id(0)] += atoms; }"
context = cl.create_some_context(False)
queue = cl.CommandQueue(context)
kernel = cl._cl.Kernel(cl._cl._Program(context, SOURCE).build(b"-DUNUSED"), "step_on")
numbers = np.arange(1 << 16, dtype=np.int32)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=numbers)
kernel.set_args(buffer, None, cl.LocalMemory(8), np.int32(3))


def run(steps):
    for _ in range(steps):
        cl.enqueue_nd_range_kernel(queue, kernel, (numbers.size, 1), (64, 1))
    numbers[:] += 3 * steps
    found = np.empty_like(numbers)
    cl.enqueue_copy(queue, found, buffer)
    assert np.array_equal(found, numbers)


WRONG = [(3, cl.LocalMemory(4)), (2, np.int32(1)), (0, np.int32(1))]
for position, wrong in WRONG if "--wrong" in sys.argv else []:
    try:
        kernel.set_arg(position, wrong)
    except cl.LogicError:
        continue
    sys.exit(f"argument {position} took {wrong}")
for _ in range(3):
    run(1)
Path("started").touch()
while not Path(sys.argv[1]).exists():
    run(1)
run(30)
print(SOURCE)
