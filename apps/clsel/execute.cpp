#include "command/execute.hpp"

#include <unistd.h>

#include "command/commands.hpp"
#include "command/snapshots.hpp"
#include "opencl/clock.hpp"

namespace clsel::command {
namespace {

// Checkpoint files take this part of the run, and are at least this far apart.
constexpr double checkpoint_share = 0.03;
constexpr double shortest_gap_seconds = 1;
constexpr double usual_disk_rate = 3e8;

class ProgressLine {
 public:
  ProgressLine(Session& session, double launches) : session_(session) {
    if (isatty(STDERR_FILENO) == 0) return;
    session.on_progress([this, launches](double done) {
      fmt::print(stderr, "\r[{:<40}] {:3.0f}%", std::string(static_cast<std::size_t>(40 * done / launches), '#'),
                 100 * done / launches);
      shown_ = true;
    });
  }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    session_.on_progress({});
    if (shown_) std::fputs(clear_line, stderr);
  }

 private:
  Session& session_;
  bool shown_ = false;
};

// Launches return at once, so it waits now and then to learn how far the job really is.
class Checkpointer {
 public:
  Checkpointer(Session& session, const std::vector<BufferRef>& buffers, Snapshots& snapshots, const Execution& how)
      : session_(session),
        buffers_(buffers),
        snapshots_(snapshots),
        file_(*how.checkpoint),
        given_gap_(how.checkpoint_seconds),
        cost_seconds_(static_cast<double>(file_.bytes()) / usual_disk_rate) {}

  void after(std::uint64_t launches) {
    if (++since_look_ < stride_) return;
    session_.wait();
    const double launch_seconds = (now() - looked_) / static_cast<double>(since_look_);
    stride_ =
        static_cast<std::uint64_t>(std::clamp(gap() / 4 / launch_seconds, 1.0, 4.0 * static_cast<double>(stride_)));
    if (now() - saved_ >= gap()) save(launches);
    since_look_ = 0;
    looked_ = now();
  }

 private:
  double gap() const {
    return given_gap_ > 0 ? given_gap_ : std::max(shortest_gap_seconds, cost_seconds_ / checkpoint_share);
  }

  void save(std::uint64_t launches) {
    // A run that resumes from here would not make them again.
    snapshots_.finish();
    const double start = now();
    try {
      file_.save(launches, [&](std::size_t buffer, std::uint64_t first, std::span<std::byte> piece) {
        session_.read(buffers_[buffer], first, piece);
      });
    } catch (const Failure& failure) {
      note(fmt::format("warning: {}; the job goes on, and an earlier checkpoint stands", failure.what()));
    }
    saved_ = now();
    cost_seconds_ = saved_ - start;
  }

  Session& session_;
  const std::vector<BufferRef>& buffers_;
  Snapshots& snapshots_;
  const CheckpointFile& file_;
  double given_gap_;
  double cost_seconds_;
  double saved_ = now();
  double looked_ = now();
  std::uint64_t stride_ = 1;
  std::uint64_t since_look_ = 0;
};

void fill_distributed(Session& session, const Job& job, const std::vector<BufferRef>& buffers, const Execution& how) {
  const auto write = [&](std::size_t buffer, std::uint64_t first, std::span<std::byte> piece) {
    if (buffers[buffer].distributed()) session.write(buffers[buffer], first, piece);
  };
  const bool resumes = how.first_launch > 0;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].distributed() && job.buffers[i].source && !(resumes && how.checkpoint->has(i)))
      job.buffers[i].for_each_piece(std::bind_front(write, i));
  }
  if (resumes) how.checkpoint->load(write);
}

}  // namespace

void warn(const std::string& text) {
  if (isatty(STDERR_FILENO) != 0) std::fputs(clear_line, stderr);
  note("warning: " + text);
}

std::vector<BufferRef> execute(Session& session, const Job& job, const Workload& workload, const Execution& how) {
  const BoundWorkload bound = bind(workload, session);
  const std::size_t count = bound.launches.size();
  for (std::size_t i = 0; i < count && (!job.swapped.empty() || !job.step_arguments.empty()); ++i)
    session.prepare(job.launch_at(bound, i, job.repeat - 1));
  if (!workload.distributed.empty()) fill_distributed(session, job, bound.buffers, how);
  const ProgressLine progress(session, static_cast<double>(job.launches() - how.first_launch));
  Snapshots snapshots(session, job, bound.buffers);
  std::optional<Checkpointer> checkpointer;
  if (how.checkpoint != nullptr) checkpointer.emplace(session, bound.buffers, snapshots, how);
  for (std::uint64_t done = how.first_launch; done < job.launches();) {
    session.launch(job.launch_at(bound, done % count, done / count));
    if (++done == job.launches()) break;
    if (done % count == 0 && how.takes_snapshots) snapshots.after(done / count);
    if (checkpointer) checkpointer->after(done);
  }
  for (std::size_t name = 0; name < bound.buffers.size(); ++name) {
    const BufferRef holder = bound.buffers[job.holder_of(name, job.repeat)];
    if (!holder.distributed() && (how.all_buffers || !job.buffers[name].save.empty()))
      session.request({{holder, holder.whole()}, true, false});
  }
  session.wait();
  snapshots.finish();
  return bound.buffers;
}

}  // namespace clsel::command
