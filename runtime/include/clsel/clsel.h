/* clsel: choose OpenCL devices by measurement, and spread kernels over them and over MPI ranks.
 *
 * Three levels, each useful alone: Pick a device, Share items among your own queues, or Dispatch launches.
 *
 * Every function that can fail returns a status and leaves a message for the calling thread. The library never
 * ends the process, and prints only what CLSEL_CHECK=1 has tested and which kernel has crashed.
 *
 * Structs start with their own size, so that later versions can grow them: zero
 * the struct, set `size`, then set what you need. All functions are thread-safe; calls on one runtime or share take
 * turns. A handle must not be used during or after its release. */
#ifndef CLSEL_CLSEL_H
#define CLSEL_CLSEL_H

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 300
#endif
#include <CL/cl.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CLSEL_API __attribute__((visibility("default")))

/* The errors have the values of the commands' exit codes. */
typedef enum clsel_status {
  CLSEL_OK = 0,
  CLSEL_FAILED = 1,    /* The work failed. */
  CLSEL_BAD_INPUT = 2, /* The call was refused, and changed nothing. */
  CLSEL_NO_DEVICE = 3,
  CLSEL_BUSY = 5,    /* Others have leased the devices, and none came free in time. */
  CLSEL_SERVED = 100 /* This rank was a worker, and the head is done. */
} clsel_status;

/* Why this thread's last call failed. Valid until its next call. */
CLSEL_API const char* clsel_message(void);
CLSEL_API const char* clsel_version(void);

typedef enum clsel_mpi {
  CLSEL_MPI_AUTO = 0, /* MPI_COMM_WORLD under a launcher, else no MPI. */
  CLSEL_MPI_NEVER,
  CLSEL_MPI_WORLD,
  CLSEL_MPI_COMMUNICATOR
} clsel_mpi;

/* Zero or null means the default. For devices, rule and scheduler, the defaults are CLSEL_DEVICES, CLSEL_RULE and
 * CLSEL_SCHEDULER where those are set. */
typedef struct clsel_options {
  size_t size;
  const char* devices;     /* Ids, indices or parts of names, with commas between. */
  const char* require;     /* As in "fp64,memory=4G,type=gpu". */
  const char* rule;        /* "iscalc", "iscalc-strict", "gain" or "all". */
  double k1, k2;           /* P = k1 T + k2 T'. Both 0 means 100 and 2. */
  double c;                /* 0.8 */
  double expected_seconds; /* The program's run time, of which probing may take 1%. */
  const char* scheduler;   /* "adaptive", "greedy", "even" or "learned". */
  uint64_t chunks;         /* For each launch. */
  clsel_mpi mpi;
  int64_t communicator;    /* MPI_Comm_c2f(comm), for CLSEL_MPI_COMMUNICATOR. */
  int64_t isolate;         /* Not 0 gives each device a process, so that a driver's crash costs only that device. */
  double patience_seconds; /* The silence after which a rank is lost, and the least for a device: 8. */
  double spot_check;       /* The share of each device's chunks that another device runs too, from 0 to 1. */
  double tolerance;        /* How far floating-point results may differ there, relatively. The default goes by type. */
  /* Not 0 lets other work go on when a launch fails. `clsel_wait` then reports each failure once. `clsel_finish`, and
   * access to what the launch or its dependants should have written, always do. */
  int64_t keep_going;
  double launch_timeout_seconds; /* A device that takes longer for one chunk has failed. The default is to wait. */
  /* A folder that all ranks see, for checkpoints of distributed buffers. The default is CLSEL_SHARED_DIR, and without
   * that the ranks keep each other's. */
  const char* shared_folder;
} clsel_options;

/* ---- Launches, which Pick and Dispatch both use ---- */

typedef struct clsel_buffer clsel_buffer;

typedef enum clsel_type {
  CLSEL_BYTES = 0, /* Anything else, such as structs. Counts are in bytes. */
  CLSEL_INT8,
  CLSEL_UINT8,
  CLSEL_INT16,
  CLSEL_UINT16,
  CLSEL_INT32,
  CLSEL_UINT32,
  CLSEL_INT64,
  CLSEL_UINT64,
  CLSEL_FLOAT16,
  CLSEL_FLOAT32,
  CLSEL_FLOAT64
} clsel_type;

typedef enum clsel_access {
  CLSEL_UNDECLARED = 0, /* It is inferred from the kernel. Where it cannot be, the launch runs on one device. */
  CLSEL_READ,
  CLSEL_WRITE, /* Every element of the slice is written. */
  CLSEL_UPDATE,
  CLSEL_SUM, /* With these three, each chunk accumulates into a private copy, and the copies are combined. */
  CLSEL_MIN,
  CLSEL_MAX
} clsel_access;

typedef enum clsel_arg_kind { CLSEL_ARG_BUFFER = 0, CLSEL_ARG_SCALAR, CLSEL_ARG_LOCAL } clsel_arg_kind;

typedef struct clsel_arg {
  size_t size;
  clsel_arg_kind kind;
  clsel_type type;   /* Of a scalar, or of one lane of a vector. */
  const void* value; /* A scalar's bytes, which the call copies. */
  size_t bytes;      /* Of a scalar, or of local memory. */
  clsel_buffer* buffer;
  clsel_access access;
  uint64_t slice;       /* Global id i of the split dimension owns the elements [i slice, (i + 1) slice). */
  uint64_t group_slice; /* The same for work-group i. */
  uint64_t halo;        /* Slices that a read reaches beyond its own, each way. */
  int64_t wrap;         /* Not 0 makes the halo periodic: it goes on at the buffer's other end. */
  /* A table of ascending integers, such as the row starts of a sparse matrix. Id i then owns the slices from rows[i]
   * up to rows[i + 1]. A slice is one element unless one is given. */
  clsel_buffer* rows;
} clsel_arg;

typedef enum clsel_split { CLSEL_SPLIT_LAST = 0, CLSEL_SPLIT_0, CLSEL_SPLIT_1, CLSEL_SPLIT_2 } clsel_split;

typedef struct clsel_launch {
  size_t size;
  uint32_t dimensions;
  clsel_split split;
  uint64_t global[3];
  uint64_t local[3]; /* Zeros leave the choice to clsel. */
  uint64_t offset[3];
  const clsel_arg* args;
  size_t arg_count;
} clsel_launch;

/* ---- Pick ---- */

/* The best device of this node. Call it before the program's first OpenCL call: it keeps drivers that crash or hang
 * away from the program's loader. To do so it changes the environment for a moment, if there is such a driver. */
CLSEL_API clsel_status clsel_best_device(cl_device_id* device);

/* A launch of the program's own to rank devices on. Its buffer arguments have no `buffer`; they give `type`,
 * `bytes`, and in `value` the contents or null for zeros. The contents are not changed. */
typedef struct clsel_trial {
  size_t size;
  const char* source;
  const char* build_options;
  const char* kernel;
  const clsel_launch* launch;
} clsel_trial;

/* The selected devices of this node, best first. Up to `capacity` are stored in `devices`, their P (0 if not measured)
 * in `p`, and how many in `count`. With a capacity of 0, `count` gets the number that there are. `options`, `trial` and
 * `p` may be null. */
CLSEL_API clsel_status clsel_rank_devices(const clsel_options* options, const clsel_trial* trial, size_t capacity,
                                          cl_device_id* devices, double* p, size_t* count);

/* ---- Leases, for nodes that several jobs share ---- */

typedef struct clsel_lease clsel_lease;
typedef struct clsel_convoy clsel_convoy;
typedef enum clsel_sharing { CLSEL_EXCLUSIVE = 0, CLSEL_SHARED } clsel_sharing;

/* Leases `count` devices of this node, as `clsel exec` would; 0 is its default. Until the release or the end of the
 * process, this process picks and opens only devices that it has leased. `options` may be null. */
CLSEL_API clsel_status clsel_lease_acquire(const clsel_options* options, size_t count, clsel_sharing sharing,
                                           double wait_seconds, clsel_lease** lease);
CLSEL_API void clsel_lease_release(clsel_lease* lease);

/* Holds the leased devices for a row of launches: other sharers' new launches and convoys wait until its end. Wait for
 * your own launches before you end it. */
CLSEL_API clsel_status clsel_convoy_begin(double wait_seconds, clsel_convoy** convoy);
CLSEL_API void clsel_convoy_end(clsel_convoy* convoy);

/* ---- Share ---- */

typedef struct clsel_share clsel_share;

/* Learns how to divide one kind of work among the program's own devices. What it learns is stored under `name`. */
CLSEL_API clsel_status clsel_share_open(const char* name, const cl_device_id* devices, size_t count,
                                        clsel_share** share);
/* Stores each device's part of `items` in `counts`. The parts are multiples of `granule`, but for one's remainder. */
CLSEL_API clsel_status clsel_share_split(clsel_share* share, uint64_t items, uint64_t granule, uint64_t* counts);
/* Says that device i took `seconds[i]` for `counts[i]` items. */
CLSEL_API clsel_status clsel_share_report(clsel_share* share, const uint64_t* counts, const double* seconds);
CLSEL_API void clsel_share_close(clsel_share* share);

/* ---- Dispatch ---- */

typedef struct clsel_runtime clsel_runtime;
typedef struct clsel_kernel clsel_kernel;

/* Selects devices. Under MPI, all ranks call this: rank 0 gets the runtime, and the others work for it until it is
 * closed, then return CLSEL_SERVED. `options` may be null. */
CLSEL_API clsel_status clsel_open(const clsel_options* options, clsel_runtime** runtime);
/* Waits for all launches, but brings nothing back. Its buffers and kernels can then only be released. */
CLSEL_API void clsel_close(clsel_runtime* runtime);

/* One of a runtime's devices. The texts live as long as the runtime. */
typedef struct clsel_device_info {
  size_t size;
  const char* id;
  const char* name;
  cl_device_type type;
  int64_t rank;
  uint64_t kind; /* The index of the first device that is like this one, and so as fast. */
  uint64_t compute_units;
  uint64_t memory_bytes;   /* Its own. */
  uint64_t capacity_bytes; /* Of distributed buffers that it can hold, if need be in its rank's RAM. */
  double sgemm_gflops;     /* As `clsel tune` has found, or 0. */
  double dgemm_gflops;
} clsel_device_info;

/* The selected devices count from 0, best first. */
CLSEL_API size_t clsel_device_count(const clsel_runtime* runtime);
CLSEL_API clsel_status clsel_device_describe(clsel_runtime* runtime, size_t device, clsel_device_info* info);

/* A buffer of `count` elements in the program's memory at `data`, which must outlive it; null allocates pinned zeros.
 * From a launch that uses the buffer until `clsel_buffer_access` or `clsel_finish`, that memory belongs to clsel.
 * Buffers may overlap, but no launch may write bytes through one and use them through another of a different extent. */
CLSEL_API clsel_status clsel_buffer_create(clsel_runtime* runtime, clsel_type type, uint64_t count, void* data,
                                           clsel_buffer** buffer);
#define CLSEL_ALL_DEVICES SIZE_MAX
/* Zeros of which the head has no copy. They lie on one `device`, or are spread over CLSEL_ALL_DEVICES, and launches run
 * where they lie. The program reaches them by `clsel_buffer_read`, `clsel_buffer_write` and host functions. */
CLSEL_API clsel_status clsel_buffer_create_distributed(clsel_runtime* runtime, clsel_type type, uint64_t count,
                                                       size_t device, clsel_buffer** buffer);
/* Null for a distributed buffer. */
CLSEL_API void* clsel_buffer_data(const clsel_buffer* buffer);
/* Waits for earlier launches, then lets the program read, overwrite or update some elements until the next launch.
 * Devices keep copies, so every change after the first launch must be announced this way. */
CLSEL_API clsel_status clsel_buffer_access(clsel_buffer* buffer, clsel_access access, uint64_t first, uint64_t count);
/* They wait for the earlier launches that use the elements, and copy them. */
CLSEL_API clsel_status clsel_buffer_read(clsel_buffer* buffer, uint64_t first, uint64_t count, void* into);
CLSEL_API clsel_status clsel_buffer_write(clsel_buffer* buffer, uint64_t first, uint64_t count, const void* from);
/* Waits for earlier launches, but brings nothing back. */
CLSEL_API void clsel_buffer_release(clsel_buffer* buffer);

/* Builds a kernel from OpenCL C. Includes are read now, from the working folder and the -I options. */
CLSEL_API clsel_status clsel_kernel_create(clsel_runtime* runtime, const char* source, const char* build_options,
                                           const char* name, clsel_kernel** kernel);
CLSEL_API void clsel_kernel_release(clsel_kernel* kernel);

/* One of a kernel's parameters. The texts live as long as the kernel, and are empty if the driver does not tell. */
typedef struct clsel_parameter_info {
  size_t size;
  const char* name;
  const char* type_name; /* As in "float4*". */
  clsel_arg_kind kind;
  clsel_type type;  /* Of one lane. CLSEL_BYTES for a struct or a typedef. */
  uint64_t lanes;   /* 3 for a float3, which has the size of 4. */
  int64_t is_const; /* Not 0 for a buffer that is `const` or `__constant`. */
} clsel_parameter_info;

CLSEL_API size_t clsel_parameter_count(const clsel_kernel* kernel);
CLSEL_API clsel_status clsel_parameter_describe(const clsel_kernel* kernel, size_t parameter,
                                                clsel_parameter_info* info);

/* Starts a launch and returns. Launches take effect in order. A failure shows in a later call, and in all after it
 * unless `keep_going` is set. A launch that provably leaves a buffer or a declared slice is refused. */
CLSEL_API clsel_status clsel_enqueue(clsel_kernel* kernel, const clsel_launch* launch);

/* Some elements of a buffer that a host function reads, writes or updates: `rows` runs of `count`, which start `pitch`
 * apart. 0 rows mean 1. */
typedef struct clsel_region {
  size_t size;
  clsel_buffer* buffer;
  clsel_access access;
  uint64_t first, count;
  uint64_t rows, pitch;
} clsel_region;

/* `data[i]` points to the first element of region i. It returns null, or why it has failed, which ends the runtime's
 * work even with `keep_going`. It must not call clsel, except to release a handle. */
typedef const char* (*clsel_host_function)(void* const* data, void* user_data);

/* Starts a function like a launch. It runs on a thread of the head once its regions are ready, one function at a time,
 * while the devices go on with all that does not need them. It is called exactly once, also after a fault. If it cannot
 * run, that call has null for `data`, so that it can free `user_data`. */
CLSEL_API clsel_status clsel_enqueue_host(clsel_runtime* runtime, clsel_host_function function, void* user_data,
                                          const clsel_region* regions, size_t region_count);

typedef enum clsel_layout { CLSEL_ROW_MAJOR = 0, CLSEL_COLUMN_MAJOR } clsel_layout;

/* A matrix within a buffer of float32 or float64, as BLAS describes one. */
typedef struct clsel_matrix {
  size_t size;
  clsel_buffer* buffer;
  uint64_t offset;            /* Of its first element. */
  uint64_t leading_dimension; /* From one row to the next, or one column if it is column-major. 0 means no gaps. */
  clsel_layout layout;
  int64_t transposed; /* Not 0 makes a call use its transpose. The call's sizes are then the transpose's. */
} clsel_matrix;

/* Starts C = alpha A B + beta C through CLBlast, like a launch, where A is m by k and B is k by n. C may share a buffer
 * with the others, but no element. */
CLSEL_API clsel_status clsel_gemm_views(uint64_t m, uint64_t n, uint64_t k, double alpha, const clsel_matrix* a,
                                        const clsel_matrix* b, double beta, const clsel_matrix* c);
/* The same for row-major matrices that fill their buffers. */
CLSEL_API clsel_status clsel_gemm(uint64_t m, uint64_t n, uint64_t k, double alpha, clsel_buffer* a, clsel_buffer* b,
                                  double beta, clsel_buffer* c);

typedef enum clsel_side { CLSEL_LEFT = 0, CLSEL_RIGHT } clsel_side;
typedef enum clsel_triangle { CLSEL_UPPER = 0, CLSEL_LOWER } clsel_triangle;
typedef enum clsel_diagonal { CLSEL_NON_UNIT = 0, CLSEL_UNIT } clsel_diagonal;

/* Starts solving A X = alpha B, or X A = alpha B if A stands on the right. X replaces B, which is m by n. Only one
 * `triangle` of A counts, named as it lies before any transposition. */
CLSEL_API clsel_status clsel_trsm(clsel_side side, clsel_triangle triangle, clsel_diagonal diagonal, uint64_t m,
                                  uint64_t n, double alpha, const clsel_matrix* a, const clsel_matrix* b);

/* Waits for all launches. Results stay on the devices. */
CLSEL_API clsel_status clsel_wait(clsel_runtime* runtime);
/* Waits for all launches, and lets the program read every buffer that is not distributed. */
CLSEL_API clsel_status clsel_finish(clsel_runtime* runtime);
/* Starts bringing back what `clsel_finish` would, and returns. */
CLSEL_API clsel_status clsel_prefetch(clsel_runtime* runtime);
/* Waits for all launches and transfers, but no longer than `seconds`. It stores how many have not ended, and leaves
 * their failures to later calls. */
CLSEL_API clsel_status clsel_poll(clsel_runtime* runtime, double seconds, uint64_t* unfinished);

typedef enum clsel_format { CLSEL_TEXT = 0, CLSEL_JSON } clsel_format;

/* What each device has done so far, why launches were not split, and any warnings. The text is valid until the next
 * summary of this runtime, or its end. */
CLSEL_API clsel_status clsel_summary(clsel_runtime* runtime, clsel_format format, const char** text);

/* ---- Tasks, for work that is too small or too unequal for a launch each ---- */

typedef struct clsel_tasks clsel_tasks;

typedef enum clsel_queue_form {
  CLSEL_QUEUE_FASTER = 0, /* The better of the next two, on each device. */
  CLSEL_QUEUE_BATCHES,    /* Resident work-groups drain one batch of tasks, and end. */
  CLSEL_QUEUE_REFILLED    /* They stay for the next batch, on devices where a probe shows that this works. */
} clsel_queue_form;

/* A function `void name(ulong index, Record record, ...)` in OpenCL C. All work-items of one work-group call it for
 * each task. Of the work-item functions, only the local id and the local size mean anything in it. */
typedef struct clsel_task_function {
  size_t size;
  const char* source;
  const char* build_options;
  const char* name;
  uint64_t record_bytes; /* 1 to 4096. */
  uint64_t group_size;   /* 0 means 1. */
  clsel_queue_form form;
} clsel_task_function;

CLSEL_API clsel_status clsel_tasks_create(clsel_runtime* runtime, const clsel_task_function* function,
                                          clsel_tasks** tasks);
/* Starts a stream of tasks, whose indices count from 0. `args` are the function's from the third on, and a `slice`
 * belongs to each task. The program must leave their buffers alone until the stream's end. */
CLSEL_API clsel_status clsel_tasks_begin(clsel_tasks* tasks, const clsel_arg* args, size_t arg_count);
/* Copies `count` records. They start when the devices are free at this call or a later one. It waits only when 16 MiB
 * of records are waiting. */
CLSEL_API clsel_status clsel_tasks_add(clsel_tasks* tasks, const void* records, uint64_t count);
/* Starts the remaining tasks. From here on, the stream is like a launch. */
CLSEL_API clsel_status clsel_tasks_end(clsel_tasks* tasks);
/* Ends an open stream, and waits for it. */
CLSEL_API void clsel_tasks_release(clsel_tasks* tasks);

#ifdef __cplusplus
}
#endif

#endif
