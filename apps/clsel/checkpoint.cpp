#include "command/checkpoint.hpp"

#include <cstring>
#include <set>

#include "command/source_identity.hpp"
#include "files/io.hpp"
#include "store/json.hpp"

namespace clsel::command {
namespace {

constexpr std::size_t most_header_bytes = 4096;

// A word at a time, since buffers are large. Stored checkpoints depend on it, so it must never change.
std::uint64_t digest(std::uint64_t state, std::span<const std::byte> bytes) {
  const auto stir = [&](std::uint64_t word) {
    state = (state ^ word) * 0x9e3779b97f4a7c15U;
    state ^= state >> 29U;
  };
  for (std::size_t i = 0; i < bytes.size(); i += sizeof state) {
    std::uint64_t word = 0;
    i + sizeof word <= bytes.size() ? std::memcpy(&word, &bytes[i], sizeof word)
                                    : std::memcpy(&word, &bytes[i], bytes.size() - i);
    stir(word);
  }
  stir(bytes.size());
  return state;
}

// All that the results depend on, but for `repeat`, so that a job can be made longer.
std::string identity_of(const Job& job) {
  std::uint64_t state = 1;
  const auto add = [&](std::string_view text) { state = digest(state, std::as_bytes(std::span(text))); };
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
  for (const auto bytes : job.workload.buffers) state = digest(state, bytes);
  return fmt::format("{:016x}", state);
}

}  // namespace

CheckpointFile::CheckpointFile(const std::filesystem::path& folder, const Job& job)
    : path_(folder / "checkpoint"), job_(job), identity_(identity_of(job)) {
  std::set<std::size_t> written;
  for (const Launch& launch : job.workload.launches) {
    for_each_buffer(launch, [&](const BufferArgument& argument) {
      if (argument.writes()) written.insert(static_cast<std::size_t>(argument.buffer.id));
    });
  }
  written_.assign(written.begin(), written.end());
  std::error_code error;
  if (std::filesystem::create_directories(folder, error); error)
    reject("cannot make {}: {}", folder.string(), error.message());
  // The old file and the new one exist side by side for a moment.
  files::check_writable(path_, (exists() ? 1 : 2) * bytes());
}

std::uint64_t CheckpointFile::bytes() const {
  std::uint64_t total = 0;
  for (const std::size_t i : written_) total += job_.workload.buffers[i].size();
  return total;
}

std::uint64_t CheckpointFile::checksum(std::uint64_t launches) const {
  for (const std::size_t i : written_) launches = digest(launches, job_.workload.buffers[i]);
  return launches;
}

void CheckpointFile::save(std::uint64_t launches) const {
  files::write_whole(path_, [&](std::FILE* file) {
    fmt::print(file, "{}\n", Json{{"format", json_format}, {"job", identity_}, {"launches", launches}}.dump());
    for (const std::size_t i : written_)
      std::fwrite(job_.workload.buffers[i].data(), 1, job_.workload.buffers[i].size(), file);
    const std::uint64_t sum = checksum(launches);
    std::fwrite(&sum, sizeof sum, 1, file);
  });
}

std::uint64_t CheckpointFile::load() const {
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
  for (const std::size_t i : written_) read(job_.workload.buffers[i]);
  read(std::as_writable_bytes(std::span(&sum, 1)));
  if (sum != checksum(launches)) refuse("it is damaged");
  return launches;
}

}  // namespace clsel::command
