#pragma once

// The constants of the cost model, and of the decisions that follow from it. Each name ends in its unit, unless it is a
// count.

#include <cstdint>

namespace clsel::tuning {

// ---- Devices and links that were not measured ----

/// One thread copies about this fast, between a card and pageable memory too.
constexpr double usual_copy_bytes_per_second = 5e9;
/// A launch and its wait on a CPU driver.
constexpr double usual_launch_seconds = 30e-6;
/// A context and a first build.
constexpr double usual_start_seconds = 0.3;
/// A driver's compiler at a kernel's first chunk: from nothing, and from its cache.
constexpr double cold_compile_seconds = 0.3;
constexpr double cached_compile_seconds = 0.04;
/// What a launch is taken to need before one has been timed. It is long enough to spread independent ones.
constexpr double untimed_launch_seconds = 0.01;

// ---- Devices ----

/// The work-items that keep one compute unit of a GPU busy.
constexpr double gpu_items_per_unit = 1024;
/// Devices that together want more than this part of a pool of cores only slow each other down.
constexpr double most_core_share = 1.25;
/// Several threads stage at most this much faster than one.
constexpr double most_staging_ratio = 3;
/// The part of a card that buffers may fill before some are evicted. The driver needs the rest.
constexpr double card_budget_share = 0.9;
/// What a CPU device of the head allocates is a second copy in the head's memory, so it streams beyond this.
constexpr std::uint64_t head_budget_bytes = 256 << 20;
/// Smaller copies gain nothing from pinned memory.
constexpr std::uint64_t least_pinned_bytes = 2 << 20;
/// Pinning costs about as much as staging a few times, and a buffer that has come this far tends to come again.
constexpr std::uint64_t passes_before_pinning = 2;
/// No chunk is planned to take longer, since a display's watchdog might end it. Beside a launch this long, the adaptive
/// scheduler's trial costs nothing.
constexpr double longest_chunk_seconds = 0.25;

// ---- Transfers ----

/// Smaller transfers gain nothing from being overlapped with kernels.
constexpr double least_streamed_bytes = 4 << 20;
/// A chunk's bytes where they are staged: enough to keep the staging threads busy.
constexpr double most_streamed_bytes = 128 << 20;
/// The same from pinned memory, where shorter chunks fill the pipeline sooner.
constexpr double pinned_streamed_bytes = 32 << 20;
/// A chunk's time on a link, and the least bytes for that.
constexpr double link_streamed_seconds = 0.02;
constexpr double least_link_streamed_bytes = 256e3;
/// How long a message may lie before a rank that is at a kernel sees it.
constexpr double polling_seconds = 1e-3;
/// The same for a rank that has been idle for a moment, and naps.
constexpr double waking_seconds = 3e-4;
/// Whole buffers reach up to this many ranks along a chain, which uses each link once but takes a little longer for
/// each rank. More get them down a tree, which uses each link twice.
constexpr std::size_t longest_chain = 32;
constexpr double tree_cost_ratio = 2;
/// Smaller buffers go straight to each rank, which saves the chain's latency.
constexpr std::uint64_t least_broadcast_bytes = 1 << 20;
/// A broadcast's pieces, within the two sizes that follow. Any other transfer has pieces of the larger size, so that a
/// card's download overlaps with its link.
constexpr std::uint64_t broadcast_pieces = 32;
constexpr std::uint64_t least_piece_bytes = 256 << 10;
constexpr std::uint64_t most_piece_bytes = 64 << 20;
/// The head combines partial results this fast.
constexpr double combine_bytes_per_second = 1e9;
/// The most that a chunk's merged copies may hold, and how many times that a device's memory must be. Several chunks
/// are under way, and a card keeps the original and the changes too.
constexpr std::uint64_t most_merged_bytes = 1 << 30;
constexpr std::uint64_t merge_memory_ratio = 16;
/// A merged copy is filled and then compared at about this rate.
constexpr double merge_bytes_per_second = 2e9;
/// After each speculation that fails, this many times more launches of the kernel run whole.
constexpr std::uint64_t unspeculated_growth_ratio = 8;

// ---- Placement ----

/// A split must beat the best single device by this share.
constexpr double least_gain_share = 0.02;
/// A smaller gain from moving a partition's boundaries is likely to be noise.
constexpr double least_partition_gain_share = 0.04;
/// Equal devices count as equally fast unless their timings differ by this much.
constexpr double noise_ratio = 1.5;
/// A device's own rate stands against that of an equal one after so many timings, and for so many of the kernel's.
constexpr std::uint64_t proving_timings = 3;
constexpr std::uint64_t recent_timings = 32;
/// A launch with this many times fewer work-items than another says little of the kernel's rate.
constexpr double minor_launch_ratio = 16;
/// What each row of a strided footprint costs the head and the executors, which track them one by one.
constexpr double row_seconds = 1e-6;
/// Once a kernel has stayed on its device so many times, its next launches are not analysed: twice as many each time,
/// up to the second figure.
constexpr std::uint32_t launches_before_coarse = 3;
constexpr std::uint64_t most_coarse_launches = 256;
/// What exact footprints cost a launch once other devices have left pieces of its buffers behind. After the given
/// number of launches in a row on one device, the pieces are gathered if that costs less than those launches have.
constexpr double footprint_seconds = 100e-6;
constexpr std::uint64_t launches_before_gathering = 32;
/// No other device can shorten a launch that takes less than this, since handing work over takes as long.
constexpr double least_shared_seconds = 50e-6;
/// A device that is this many times slower than another never takes a whole launch from it.
constexpr double contest_ratio = 16;
/// A device that is this many times slower than the best adds so little that it builds a kernel only for a long launch.
constexpr double peer_ratio = 20;
/// Without a device within that ratio, analysis gains little, so it starts only after this much work. A program that
/// ends just then waits for one build.
constexpr double work_before_analysis_seconds = 3;
/// A split launch that takes longer is handed out chunk by chunk, to follow the devices' speed. The first two figures
/// hold where moving its data and starting the usual number of chunks on each device cost less than the given part of
/// running it, and the last elsewhere.
constexpr double longest_fixed_uneven_seconds = 0.02;
constexpr double longest_fixed_movable_seconds = 0.15;
constexpr double movable_share = 0.1;
constexpr double usual_chunks = 8;
constexpr double longest_fixed_seconds = 2;
/// A kernel counts as uneven, for the given number of launches, once a device has worked this many times the mean in
/// several fixed splits in a row.
constexpr double uneven_ratio = 1.25;
constexpr std::uint32_t uneven_splits = 3;
constexpr std::uint32_t uneven_launches = 32;
/// A kernel whose private copies cost more than this is timed whole before it is split.
constexpr double most_trial_seconds = 0.05;
/// A launch with this many times more work-items than any before is timed anew.
constexpr double retrial_ratio = 4;
/// Once a kernel has run this long in all, it pays to try devices whose rate is unknown.
constexpr double well_used_seconds = 0.3;
/// An untimed device's first part of a short launch, and the growth of that while its times are lost in the noise.
constexpr double first_sample_share = 1.0 / 1024;
constexpr double sample_growth_ratio = 16;
/// Launches of each kernel that follow a decision to move data, before its price counts again.
constexpr std::uint32_t settling_launches = 4;
/// Each move makes the next wait twice as long. That is forgiven once the run has gone on for this many times its
/// price.
constexpr double forgiving_ratio = 50;
/// A device's planned work. More would act on timings too late, and less would need more messages.
constexpr double horizon_seconds = 0.1;
/// Tasks that are planned and not finished.
constexpr std::size_t window_tasks = 1024;
/// With so many under way, executors have work for as long as a report and its answer take.
constexpr std::size_t ample_batches = 8;
/// Timing a chunk leaves its device idle for a moment. So one in so many repeats of a split launch is timed, and every
/// repeat of a launch that takes longer than the second figure.
constexpr std::uint32_t repeats_between_timings = 8;
constexpr double always_timed_seconds = 0.05;
/// A plan is repeated for at most so many launches and so long before the placement is decided again.
constexpr std::uint32_t most_repeats = 1024;
constexpr double longest_repeat_seconds = 0.5;
/// Launches that were not timed may take this many times longer than predicted before all are timed again.
constexpr double surprise_ratio = 4;
/// The real pace of launches is measured over so many reports. Windows grow from the least to the most, but end after
/// the given time.
constexpr std::size_t least_window_reports = 4;
constexpr std::size_t most_window_reports = 64;
constexpr double window_seconds = 0.1;
/// A kernel's first splits meet compilers and fresh pages, so their pace does not count.
constexpr std::uint64_t warming_splits = 2;
/// A split that turns out this many times slower than it seemed is decided again at once.
constexpr double pace_change_ratio = 1.5;
/// A split that was found slow deserves another chance in the end. The finding fades over this much work.
constexpr double slow_split_memory_seconds = 10;
/// The finding that a kernel is better off on one device is tested again after so many runs, in case noise caused it.
constexpr std::uint64_t held_runs = 8;

// ---- Distributed buffers ----

/// They may fill this part of a rank's RAM, less what a process takes with its driver and compiler.
constexpr double ram_budget_share = 0.95;
constexpr double process_bytes = 192 << 20;
/// A rank writes its share of a checkpoint about this fast, the copy for its peer included.
constexpr double storing_bytes_per_second = 4e8;
/// Their checkpoints are dear, so the journal holds this many times more tasks.
constexpr std::size_t longer_journal_ratio = 4;

// ---- Recovery ----

/// A copy into fresh pages.
constexpr double saving_bytes_per_second = 2e9;
/// What saving may cost where it is optional: at once and in all, each beyond the given part of the run so far.
constexpr double cheap_save_seconds = 2e-3;
constexpr double cheap_saves_seconds = 20e-3;
constexpr double cheap_saves_share = 0.01;
/// The inputs that one chunk may overwrite in place, since they are saved while it runs.
constexpr double most_guarded_bytes = 64 << 20;
/// Checkpoints take this part of the run, and are at least this far apart.
constexpr double checkpoint_share = 0.02;
constexpr double shortest_checkpoint_gap_seconds = 1;
/// The tasks that the journal holds, which bounds its memory.
constexpr std::size_t most_logged_tasks = 1 << 14;
/// Work is overdue after the patience and this many times what it should take. Transfers vary less than kernels.
constexpr double kernel_slack_ratio = 50;
constexpr double transfer_slack_ratio = 20;
/// A driver may compile again within a chunk, for up to this many times as long as its build took.
constexpr double compile_slack_ratio = 4;
/// A first build is waited for this many times the patience, or another device's build.
constexpr double build_patience_ratio = 3;
/// Each device that is overdue already makes the next wait this many times longer, since the work may just be heavy.
constexpr double overdue_growth_ratio = 4;
/// An overdue device has hung once it has been silent for this many times what its work took elsewhere.
constexpr double hung_ratio = 2;

}  // namespace clsel::tuning
