// The kernel around a user's task function. Words between at signs are filled in, and the worker sets CLSEL_FORM.

#define CLSEL_BATCHES 1
#define CLSEL_REFILLED 2
#define CLSEL_ONE_EACH 3
// The head reads one form for all.
#ifndef CLSEL_FORM
#define CLSEL_FORM CLSEL_BATCHES
#endif

typedef @RECORD@ clsel_record;
typedef char clsel_record_size_differs[sizeof(clsel_record) == @RECORD_BYTES@ ? 1 : -1];

// One batch of tasks. No queue serves twice while a kernel runs, so a late work-group cannot take a wrong ticket.
typedef struct {
  uint taken;
  uint done;
  uint first;   // The position of its first record.
  uint count;
  ulong index;  // The number of its first task.
  uint ready;   // The host sets this last.
  uint closed;  // The host, or a work-group that has waited too long, says that no batch will come.
} clsel_queue;

#if CLSEL_FORM == CLSEL_REFILLED
// Moves on to the first queue that still has a task, and returns its ticket. Returns UINT_MAX at the end.
static uint clsel_take(__global volatile clsel_queue* queues, uint* current) {
  for (;; ++*current) {
    __global volatile clsel_queue* queue = queues + *current;
    for (uint polls = 0; !queue->ready; ++polls) {
      if (polls == CLSEL_MOST_POLLS) atomic_xchg(&queue->closed, 1);
      if (polls == CLSEL_MOST_POLLS || queue->closed) return UINT_MAX;
    }
    read_mem_fence(CLK_GLOBAL_MEM_FENCE);
    const uint ticket = atomic_inc(&queue->taken);
    if (ticket < queue->count) return ticket;
  }
}
#endif

__kernel void @KERNEL@(@PARAMETERS@ __global const clsel_record* clsel_records,
                       __global volatile clsel_queue* clsel_queues, uint clsel_current, uint clsel_first,
                       uint clsel_count, ulong clsel_index) {
#if CLSEL_FORM == CLSEL_ONE_EACH
  const uint clsel_mine = get_group_id(0);
  @FUNCTION@(clsel_index + clsel_mine, clsel_records[clsel_first + clsel_mine] @NAMES@);

#elif CLSEL_FORM == CLSEL_BATCHES
  __local uint clsel_ticket;
  for (;;) {
    if (get_local_id(0) == 0) clsel_ticket = atomic_inc(&clsel_queues[clsel_current].taken);
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint clsel_mine = clsel_ticket;
    if (clsel_mine >= clsel_count) break;
    @FUNCTION@(clsel_index + clsel_mine, clsel_records[clsel_first + clsel_mine] @NAMES@);
    barrier(CLK_LOCAL_MEM_FENCE);
  }

#else
  __local ulong clsel_number;
  __local union {
    clsel_record record;
    uchar bytes[sizeof(clsel_record)];
    uint words[(sizeof(clsel_record) + 3) / 4];
  } clsel_copy;
  uint clsel_at = clsel_current;
  for (;;) {
    if (get_local_id(0) == 0) {
      const uint clsel_mine = clsel_take(clsel_queues, &clsel_at);
      clsel_number = clsel_mine == UINT_MAX ? ULONG_MAX : clsel_queues[clsel_at].index + clsel_mine;
      if (clsel_mine != UINT_MAX) {
        // The host writes records while this runs, so they must not come from a cache.
        __global const clsel_record* clsel_from = clsel_records + clsel_queues[clsel_at].first + clsel_mine;
#if @RECORD_BYTES@ % 4 == 0
        for (uint i = 0; i < sizeof(clsel_record) / 4; ++i) clsel_copy.words[i] = ((__global const volatile uint*)clsel_from)[i];
#else
        for (uint i = 0; i < sizeof(clsel_record); ++i) clsel_copy.bytes[i] = ((__global const volatile uchar*)clsel_from)[i];
#endif
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (clsel_number == ULONG_MAX) break;
    @FUNCTION@(clsel_number, clsel_copy.record @NAMES@);
#ifdef __NV_CL_C_VERSION
    // There, OpenCL's fences reach only the work-group.
    __asm__ volatile("membar.gl;");
#endif
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0) atomic_inc(&clsel_queues[clsel_at].done);
  }
#endif
}
