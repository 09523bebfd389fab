"""Launches without a local size until well after the path that is its argument has appeared. It prints how many local
sizes the kernel has seen, and how many of clsel's compilers were its children. It drops one program early, and leaves
another behind."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyopencl as cl

context = cl.create_some_context(False)
queue = cl.CommandQueue(context)
found = np.empty(1 << 16, np.int32)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, found.nbytes)
sizes, children = set(), set()


def build(value):
    source = f"kernel void store(global int* x) {{ x[get_global_id(0)] = {value}; }}"
    return cl._cl.Kernel(cl._cl._Program(context, source).build(b""), "store")


def look():
    kernel(queue, found.shape, None, buffer)
    cl.enqueue_copy(queue, found, buffer)
    sizes.update(found.tolist())
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            name, _, rest = path.read_text().rpartition(")")
            if name.endswith("clsel-compiler") and int(rest.split()[1]) == os.getpid():
                children.add(name)


kernel = build("get_local_size(0)")
build(1)
while not Path(sys.argv[1]).exists():
    look()
for _ in range(30):
    look()
print(len(sizes), "local sizes,", len(children), "children")
left_behind = build(2)
