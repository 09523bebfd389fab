#include "command/checkpoint.hpp"

#include <cstring>

#include "command/source_identity.hpp"
#include "files/io.hpp"
#include "model/text.hpp"
#include "store/json.hpp"

namespace clsel::command {
namespace {

constexpr std::size_t most_header_bytes = 4096;

// A word at a time, since buffers are large. Stored checkpoints depend on it, so it must never change.
class Digest {
 public:
  explicit Digest(std::uint64_t state) : state_(state) {}

  void add(std::span<const std::byte> bytes) {
    for (std::size_t i = 0; i < bytes.size();) {
      const std::size_t filled = length_ % sizeof word_;
      const std::size_t taken = std::min(sizeof word_ - filled, bytes.size() - i);
      taken == sizeof word_ ? std::memcpy(&word_, &bytes[i], sizeof word_)
                            : std::memcpy(reinterpret_cast<std::byte*>(&word_) + filled, &bytes[i], taken);
      i += taken;
      length_ += taken;
      if (filled + taken == sizeof word_) mix(state_, std::exchange(word_, 0));
    }
  }
  /// Of one text or buffer.
  void end() {
    if (length_ % sizeof word_ != 0) mix(state_, std::exchange(word_, 0));
    mix(state_, std::exchange(length_, 0));
  }
  std::uint64_t value() const { return state_; }

 private:
  std::uint64_t state_;
  std::uint64_t word_ = 0;
  std::uint64_t length_ = 0;
};

// All that the results depend on, but for `repeat`, so that a job can be made longer.
std::string identity_of(const Job& job) {
  Digest digest(1);
  const auto add = [&](std::string_view text) {
    digest.add(std::as_bytes(std::span(text)));
    digest.end();
  };
  for (const Launch& launch : job.workload.launches) {
    const KernelSource& kernel = job.workload.kernels[static_cast<std::size_t>(launch.kernel)];
    for (const std::string& text : source_identity(kernel)) add(text);
    for (const Sizes& sizes : {launch.range.global, launch.range.local, launch.range.offset})
      add(fmt::format("{} {} {}", sizes[0], sizes[1], sizes[2]));
    for (const Argument& argument : launch.arguments) {
      add(std::visit(Overloaded{[](const NullArgument&) { return std::string(); },
                                [](const BufferArgument& buffer) {
                                  return std::to_string(static_cast<std::uint64_t>(buffer.buffer.id));
                                },
                                [](const ScalarArgument& scalar) { return scalar.bytes; },
                                [](const LocalArgument& local) { return std::to_string(local.bytes); }},
                     argument));
    }
  }
  for (const auto& [launch, position] : job.step_arguments) add(fmt::format("step {} {}", launch, position));
  for (const std::size_t position : job.swapped) add(fmt::format("swap {}", position));
  for (const JobBuffer& buffer : job.buffers) {
    buffer.for_each_piece([&](std::uint64_t, std::span<std::byte> piece) { digest.add(piece); });
    digest.end();
  }
  return fmt::format("{:016x}", digest.value());
}

}  // namespace

CheckpointFile::CheckpointFile(const std::filesystem::path& folder, const Job& job)
    : path_(folder / "checkpoint"), job_(job), identity_(identity_of(job)) {
  for (const Launch& launch : job.workload.launches) {
    for_each_buffer(launch, [&](const BufferArgument& argument) {
      if (argument.writes()) written_.insert(static_cast<std::size_t>(argument.buffer.id));
    });
  }
  for (std::size_t i = 0; i < job.swapped.size(); ++i) {
    if (job.swapped[i] != i) written_.insert(i);
  }
  std::error_code error;
  if (std::filesystem::create_directories(folder, error); error)
    reject("cannot make {}: {}", folder.string(), error.message());
  // The old file and the new one exist side by side for a moment.
  files::check_writable(path_, (exists() ? 1 : 2) * bytes());
}

std::uint64_t CheckpointFile::bytes() const {
  std::uint64_t total = 0;
  for (const std::size_t i : written_) total += job_.buffers[i].form.size_bytes();
  return total;
}

// Returns the checksum of the pieces as the visits leave them.
std::uint64_t CheckpointFile::visit_all(std::uint64_t launches, const Visitor& visit) const {
  Digest digest(launches);
  for (const std::size_t i : written_) {
    files::for_each_piece_of(job_.buffers[i].form.size_bytes(), files::piece_bytes,
                             [&](std::uint64_t first, std::span<std::byte> piece) {
                               visit(i, first, piece);
                               digest.add(piece);
                             });
    digest.end();
  }
  return digest.value();
}

void CheckpointFile::save(std::uint64_t launches, const Visitor& fill) const {
  files::write_whole(path_, [&](std::FILE* file) {
    fmt::print(file, "{}\n", Json{{"format", json_format}, {"job", identity_}, {"launches", launches}}.dump());
    const std::uint64_t sum =
        visit_all(launches, [&](std::size_t buffer, std::uint64_t first, std::span<std::byte> piece) {
          fill(buffer, first, piece);
          std::fwrite(piece.data(), 1, piece.size(), file);
        });
    std::fwrite(&sum, sizeof sum, 1, file);
  });
}

std::uint64_t CheckpointFile::load(const Visitor& take) const {
  const auto refuse = [&](std::string_view cause) { reject("cannot resume from {}: {}", path_.string(), cause); };
  const files::File file(std::fopen(path_.c_str(), "rb"));
  if (!file) refuse(std::strerror(errno));
  std::string line(most_header_bytes, '\0');
  if (std::fgets(line.data(), most_header_bytes, file.get()) == nullptr) refuse("it is empty");
  const Json header = Json::parse(line.c_str(), nullptr, false);
  if (!header.is_object() || !header.value("launches", Json()).is_number_unsigned()) refuse("it is not a checkpoint");
  if (header.value("format", Json()) != json_format) refuse("it was written by a later clsel");
  if (header.value("job", Json()) != identity_)
    refuse("it belongs to another job, or the job's kernels or inputs have changed");
  const auto launches = header["launches"].get<std::uint64_t>();
  if (launches > job_.launches()) refuse("it is beyond the job's end");

  std::uint64_t sum = 0;
  const auto read = [&](std::span<std::byte> into) {
    if (std::fread(into.data(), 1, into.size(), file.get()) != into.size()) refuse("it is cut off");
  };
  const std::uint64_t found =
      visit_all(launches, [&](std::size_t buffer, std::uint64_t first, std::span<std::byte> piece) {
        read(piece);
        take(buffer, first, piece);
      });
  read(std::as_writable_bytes(std::span(&sum, 1)));
  if (sum != found) refuse("it is damaged");
  return launches;
}

}  // namespace clsel::command
