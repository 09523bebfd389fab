"""Builds one source twice, around an edit of its header, and prints what each program's kernel stores at first and in
the end."""

import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

SOURCE = '# include "value.h"\nkernel void store(global int* x) { x[get_global_id(0)] = VALUE; }'
context = cl.create_some_context(False)
queue = cl.CommandQueue(context)
programs = []
for value in (1, 2):
    Path("value.h").write_text(f"#define VALUE {value}\n")
    programs.append(cl._cl._Program(context, SOURCE).build(b"-I."))
Path("value.h").unlink()
kernels = [cl._cl.Kernel(program, "store") for program in programs]
found = np.empty(1 << 16, np.int32)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, found.nbytes)


def stored(kernel):
    kernel(queue, found.shape, (64,), buffer)
    cl.enqueue_copy(queue, found, buffer)
    return np.unique(found).tolist()


print(*map(stored, kernels))
while len(list(Path(sys.argv[1]).glob("*.json"))) < 2:
    stored(kernels[0])
print(*[[stored(kernel) for _ in range(10)][-1] for kernel in kernels])
