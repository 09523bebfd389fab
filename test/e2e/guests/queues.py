"""Checks queues that are out of order, and the parts of OpenCL 3.0 that OpenCL 1.2 lacks."""

import numpy as np
import pyopencl as cl

COMPLETE = cl.command_execution_status.COMPLETE

(device,) = cl.get_platforms()[0].get_devices()
context = cl.Context([device])
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
SOURCE = "kernel void fold(global int* x, int amount) { x[get_global_id(0)] = 3 * x[get_global_id(0)] + amount; }"
kernel = cl.Program(context, SOURCE).build(cache_dir=False).fold


def ones():
    return cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.ones(256, np.int32))


def fold(buffer, amount, *waits, items=256):
    return kernel(queue, (items,), (32,), buffer, np.int32(amount), wait_for=waits)


def values(buffer, *waits):
    found = np.empty(256, np.int32)
    cl.enqueue_copy(queue, found, buffer, wait_for=waits)
    return set(found)


# A command passes one that waits, and events alone give the order.
a, b, gate = ones(), ones(), cl.UserEvent(context)
held = fold(a, 1, gate)
assert values(a, fold(a, 2)) == {5}
assert held.command_execution_status > COMPLETE and held.command_queue == queue

# A marker waits for all before it and holds nothing back. A barrier does both.
marker = cl.enqueue_marker(queue)
assert values(b, fold(b, 0)) == {3}
barrier = cl.enqueue_barrier(queue)
behind = fold(b, 1)
assert all(event.command_execution_status > COMPLETE for event in (marker, barrier, behind))
gate.set_status(COMPLETE)
queue.finish()
assert all(event.command_execution_status == COMPLETE for event in (held, marker, barrier, behind))
assert (values(a), values(b)) == ({16}, {10})

# A cancelled command fails only those that name it.
gate = cl.UserEvent(context)
cancelled = fold(a, 1, gate)
cl.enqueue_barrier(queue)
after = fold(a, 0)
gate.set_status(-1)
queue.finish()
assert cancelled.command_execution_status < 0 and values(a, after) == {48}

# A command does not run before the one that it waits for has ended.
SLOW = "kernel void churn(global uint* x) { for (int i = 0; i < 1 << 27; ++i) *x = 3 * *x ^ i; }"
slow = cl.Program(context, SLOW).build(cache_dir=False).churn(queue, (1,), None, ones())
later = fold(b, 0, slow)
assert later.command_execution_status > cl.command_execution_status.RUNNING or slow.command_execution_status == COMPLETE
assert values(b, later) == {30}

# A long chain is freed in one go.
last = gate = cl.UserEvent(context)
for _ in range(50_000):
    last = cl.enqueue_marker(queue, [last])
gate.set_status(COMPLETE)
last.wait()
assert last.command_execution_status == COMPLETE

assert device.version.startswith("OpenCL 3.0") and device.svm_capabilities == 0 and device.il_version == ""
assert "__opencl_c_program_scope_global_variables" not in [feature.name for feature in device.opencl_c_features]
assert [extension.name for extension in device.extensions_with_version] == device.extensions.split()
assert values(a, fold(a, 5, items=0)) == {48}
clone = kernel.clone()
kernel.set_arg(1, np.int32(0))
assert values(a, cl.enqueue_nd_range_kernel(queue, clone, (256,), None)) == {149}
print("right")
