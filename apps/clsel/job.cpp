#include "command/job.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cfloat>
#include <cmath>
#include <numeric>

#include "command/job_node.hpp"
#include "command/json_file.hpp"
#include "files/io.hpp"
#include "model/validate.hpp"
#include "opencl/ram.hpp"

namespace clsel::command {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t most_repeats = 1'000'000'000'000;
// With other ranks, buffers that would take more of the head's memory than the first are distributed, until the rest
// take less than the second.
constexpr double most_head_share = 0.6;
constexpr double remaining_head_share = 1.0 / 16;

std::vector<std::string> type_names(std::string_view (*name_of_type)(ElementType)) {
  std::vector<std::string> names;
  for (int type = CLSEL_INT8; type <= CLSEL_FLOAT64; ++type)
    names.emplace_back(name_of_type(static_cast<ElementType>(type)));
  return names;
}

// OpenCL's "float" is nearer in spelling to "float16" than to what it means.
clsel_type read_type(const JobNode& node) {
  if (const std::optional<ElementType> meant = from_opencl_name(lower(node.text())))
    node.refuse(fmt::format(R"(unknown type "{}"; did you mean "{}"?)", node.text(), numpy_name(*meant)));
  return static_cast<clsel_type>(CLSEL_INT8 + node.choice("type", type_names(numpy_name)));
}

JobBuffer read_buffer(const std::string& name, const JobNode& node, const fs::path& folder) {
  std::optional<clsel_type> type;
  if (const auto given = node.find("type")) type = read_type(*given);
  const auto shape = node.find("shape");
  if (shape && shape->counts(1).size() > 32) shape->refuse("a shape has at most 32 dimensions");
  const auto file = node.find("file");
  if (!file && (!type || !shape)) node.refuse(R"(a buffer needs a "file", or a "type" and a "shape")");
  const auto raw = node.find("raw");
  if (raw && (!file || !type)) raw->refuse(R"(raw data needs a "file" and a "type")");
  try {
    if (!file) return {name, {*type, shape->counts(1)}};
    files::Source source(folder / file->text(), {type, raw && raw->flag()});
    files::Form form = source.form();
    if (type && *type != form.type()) {
      files::refuse("the type is {}, but {} holds {}", node.at("type").text(), file->text(),
                    numpy_name(static_cast<ElementType>(form.type())));
    }
    if (shape) form.reshape(shape->counts(1));
    return {name, std::move(form), std::move(source)};
  } catch (const Failure& failure) {
    node.refuse(failure.what());
  }
}

std::string lane_bytes(const JobNode& node, ElementType type) {
  const Json& json = node.json();
  const auto bytes_of = [&](auto value) { return std::string(reinterpret_cast<const char*>(&value), size_of(type)); };
  if (!json.is_number()) node.refuse("expected a number");
  const double value = json.get<double>();
  if (type == ElementType::float64) return bytes_of(value);
  if (type == ElementType::float32 && std::abs(value) <= FLT_MAX * (1 + 1e-8))
    return bytes_of(static_cast<float>(value));
  if (type == ElementType::float16) node.refuse("OpenCL kernels cannot take a half; pass a float");

  const bool is_signed = is_signed_integer(type);
  const int bits = static_cast<int>(8 * size_of(type)) - (is_signed ? 1 : 0);
  const std::uint64_t most = ~std::uint64_t{0} >> (64 - bits);
  const bool whole =
      !is_floating(type) && (json.is_number_integer() || (value == std::floor(value) && std::abs(value) < 0x1p53));
  if (whole && value >= 0 && json.get<std::uint64_t>() <= most) return bytes_of(json.get<std::uint64_t>());
  if (whole && value < 0 && is_signed && value >= -std::ldexp(1, bits)) return bytes_of(json.get<std::int64_t>());
  node.refuse(fmt::format("{} does not fit the type {}", json.dump(), opencl_name(type)));
}

ScalarArgument read_scalar(const std::string& name, const JobNode& value) {
  const std::size_t digits = std::min(name.find_first_of("0123456789"), name.size());
  ScalarArgument scalar{from_opencl_name(name.substr(0, digits)).value_or(ElementType::opaque), {}};
  if (digits == name.size()) return {scalar.type, lane_bytes(value, scalar.type)};
  const std::size_t lanes = std::stoul(name.substr(digits));
  if (value.items().size() != lanes) value.refuse(fmt::format("expected {} numbers", lanes));
  for (const JobNode& lane : value.items()) scalar.bytes += lane_bytes(lane, scalar.type);
  if (lanes == 3) scalar.bytes.append(size_of(scalar.type), '\0');
  return scalar;
}

std::size_t position_of(const JobNode& name, const std::vector<JobBuffer>& buffers) {
  std::vector<std::string> names;
  names.reserve(buffers.size());
  for (const JobBuffer& buffer : buffers) names.push_back(buffer.name);
  return name.choice("buffer", names);
}

BufferArgument read_buffer_argument(const JobNode& node, const std::vector<JobBuffer>& buffers) {
  node.allow_keys({"buffer", "access", "slice", "group_slice", "halo", "wrap", "rows"});
  const std::size_t position = position_of(node.at("buffer"), buffers);
  const files::Form& form = buffers[position].form;
  BufferArgument argument{
      {BufferId{position}, form.size_bytes()}, static_cast<ElementType>(form.type()), files::size_of(form.type())};
  if (const auto access = node.find("access")) {
    argument.access =
        static_cast<Access>(1 + access->choice("access", {"read", "write", "update", "sum", "min", "max"}));
  }
  if (const auto slice = node.find("slice")) argument.slice = slice->count(1);
  if (const auto slice = node.find("group_slice")) argument.group_slice = slice->count(1);
  if (const auto halo = node.find("halo")) argument.halo = halo->count(0);
  if (const auto wrap = node.find("wrap")) argument.wrap = wrap->flag();
  if (const auto rows = node.find("rows")) {
    const std::size_t table = position_of(*rows, buffers);
    argument.rows = {{BufferId{table}, buffers[table].form.size_bytes()},
                     static_cast<ElementType>(buffers[table].form.type())};
    if (!argument.sliced()) argument.slice = 1;
  }
  return argument;
}

ScalarArgument read_step(const std::string& name, const JobNode& value, std::uint64_t repeat) {
  if (value.text() != "step") value.refuse(R"(expected a number, or "step" for the index of the repeat)");
  const std::optional<ElementType> type = from_opencl_name(name);
  if (!type || is_floating(*type)) value.refuse(R"(the step needs an integer type, as in {"int": "step"})");
  const std::uint64_t bits = 8 * size_of(*type) - (is_signed_integer(*type) ? 1 : 0);
  if (bits < 64 && (repeat - 1) >> bits != 0)
    value.refuse(fmt::format("the last step, {}, does not fit the type {}", repeat - 1, name));
  return {*type, std::string(size_of(*type), '\0')};
}

// It is at `position` in the launch that the job gets next.
Argument read_argument(const JobNode& node, std::size_t position, Job& job) {
  const auto members = node.members();
  if (node.find("buffer") || node.find("access")) return read_buffer_argument(node, job.buffers);
  std::vector<std::string> keys{"buffer", "local"};
  for (const std::string& type : type_names(opencl_name)) {
    for (const char* lanes : {"", "2", "3", "4", "8", "16"}) keys.push_back(type + lanes);
  }
  for (const auto& [key, value] : members) {
    if (const std::optional<ElementType> meant = from_numpy_name(key); meant && std::ranges::count(keys, key) == 0)
      node.refuse(fmt::format(R"(unknown key "{}"; did you mean "{}"?)", key, opencl_name(*meant)));
  }
  node.allow_keys(keys);
  if (members.size() != 1)
    node.refuse(R"(an argument is one of {"buffer": NAME, ...}, {"local": BYTES} or a scalar like {"int": 3})");
  const auto& [key, value] = members.front();
  if (key == "local") return LocalArgument{value.count(1)};
  if (!value.json().is_string()) return read_scalar(key, value);
  job.step_arguments.emplace(job.workload.launches.size(), position);
  return read_step(key, value, job.repeat);
}

NdRange read_range(const JobNode& node) {
  NdRange range;
  const std::vector<std::uint64_t> global = node.at("global").counts(1);
  if (global.empty() || global.size() > 3)
    node.at("global").refuse(fmt::format("a launch has 1 to 3 dimensions, not {}", global.size()));
  range.dimensions = static_cast<std::uint32_t>(global.size());
  std::ranges::copy(global, range.global.begin());
  for (const auto& [key, sizes, least] : {std::tuple{"local", &range.local, 1U}, {"offset", &range.offset, 0U}}) {
    const auto given = node.find(key);
    if (!given) continue;
    if (given->counts(least).size() != global.size())
      given->refuse(fmt::format("expected {} numbers, like \"global\"", global.size()));
    std::ranges::copy(given->counts(least), sizes->begin());
  }
  const auto split = node.find("split");
  range.split =
      split ? static_cast<std::uint32_t>(std::min<std::uint64_t>(split->count(0), UINT32_MAX)) : range.dimensions - 1;
  return range;
}

Launch read_launch(const JobNode& node, KernelSource source, Job& job) {
  node.allow_keys({"kernel", "global", "local", "offset", "split", "args"});
  source.name = node.at("kernel").text();
  auto& kernels = job.workload.kernels;
  const auto position =
      static_cast<std::size_t>(std::ranges::find(kernels, source.name, &KernelSource::name) - kernels.begin());
  if (position == kernels.size()) kernels.push_back(std::move(source));
  Launch launch{KernelId{position}, read_range(node)};
  launch.any_split = !node.find("split");
  if (const auto arguments = node.find("args")) {
    for (const JobNode& argument : arguments->items())
      launch.arguments.push_back(read_argument(argument, launch.arguments.size(), job));
  }
  try {
    check_launch(launch);
  } catch (const Error& error) {
    node.refuse(error.what());
  }
  return launch;
}

void read_snapshots(const JobNode& every, JobBuffer& buffer) {
  buffer.save_every = every.count(1);
  try {
    if (buffer.save_path(0) != buffer.save_path(1)) return;
  } catch (const fmt::format_error&) {
    // It has other braces.
  }
  every.refuse(
      R"(snapshots need a "save" whose file name has {step}, as in "flow-{step}.png" or "flow-{step:05}.png")");
}

void read_swaps(const JobNode& swaps, Job& job) {
  job.swapped.resize(job.buffers.size());
  std::iota(job.swapped.begin(), job.swapped.end(), 0);
  for (const JobNode& pair : swaps.items()) {
    if (!pair.json().is_array() || pair.items().size() != 2)
      swaps.refuse(R"(expected pairs of names, as in [["a", "b"]])");
    const std::size_t a = position_of(pair.items()[0], job.buffers);
    const std::size_t b = position_of(pair.items()[1], job.buffers);
    const files::Form& first = job.buffers[a].form;
    const files::Form& second = job.buffers[b].form;
    if (a == b) pair.refuse("a buffer cannot be swapped with itself");
    if (first.type() != second.type() || first.count() != second.count())
      pair.refuse(
          fmt::format("swapped buffers need the same type and as many elements, but these have {} of {} and {} of {}",
                      first.count(), numpy_name(static_cast<ElementType>(first.type())), second.count(),
                      numpy_name(static_cast<ElementType>(second.type()))));
    std::swap(job.swapped[a], job.swapped[b]);
  }
}

void read_buffers(const JobNode& buffers, const fs::path& folder, Job& job) {
  for (const auto& [name, node] : buffers.members()) {
    node.allow_keys({"file", "type", "raw", "shape", "save", "save_every", "distributed"});
    fs::path save;
    if (const auto target = node.find("save")) {
      save = (folder / target->text()).lexically_normal();
      if (target->text().empty()) target->refuse("the file name is empty");
      if (std::ranges::count(job.buffers, save, &JobBuffer::save) > 0)
        target->refuse("another buffer is saved to the same file");
    }
    JobBuffer& buffer = job.buffers.emplace_back(read_buffer(name, node, folder));
    buffer.save = save;
    if (const auto every = node.find("save_every")) read_snapshots(*every, buffer);
    if (const auto distributed = node.find("distributed")) buffer.distributed = distributed->flag();
    buffer.placed = node.find("distributed").has_value();
  }
}

void choose_distributed(std::vector<JobBuffer>& buffers, Holding holding) {
  std::multimap<std::uint64_t, JobBuffer*, std::greater<>> on_head;
  double bytes = 0;
  for (JobBuffer& buffer : buffers) {
    buffer.distributed = buffer.distributed && holding != Holding::on_head;
    if (!buffer.distributed) bytes += static_cast<double>(on_head.emplace(buffer.form.size_bytes(), &buffer)->first);
  }
  const auto room = static_cast<double>(ram_limits().group_bytes);
  const bool any_named = std::ranges::any_of(buffers, &JobBuffer::distributed);
  if (!any_named && bytes <= room * (holding == Holding::on_ranks ? most_head_share : 1)) return;
  if (holding == Holding::on_head) {
    reject(
        "checking, planning and probing need all buffers on the head, but they have {}, and it has {}; try them with a "
        "smaller job",
        format_bytes(bytes), format_bytes(room));
  }
  for (auto next = on_head.begin(); next != on_head.end() && bytes > room * remaining_head_share; ++next) {
    if (next->second->placed) continue;
    next->second->distributed = true;
    bytes -= static_cast<double>(next->first);
  }
}

void load_buffers(Job& job) {
  for (JobBuffer& buffer : job.buffers) {
    if (buffer.distributed) {
      job.workload.distributed[job.workload.buffers.size()] = buffer.form.size_bytes();
      job.workload.buffers.emplace_back();
      continue;
    }
    files::Array& array = buffer.array.emplace(buffer.source ? buffer.source->load() : files::Array(buffer.form));
    array.reshape(buffer.form.shape());
    job.workload.buffers.push_back(array.bytes());
  }
}

Job read_job(const JobNode& root, const fs::path& folder) {
  root.allow_keys({"format", "source", "options", "buffers", "launches", "repeat", "swap"});
  if (const auto format = root.find("format"); format && format->count(1) != json_format)
    format->refuse("this clsel reads only format 1");
  Job job;
  if (const auto repeat = root.find("repeat")) {
    job.repeat = repeat->count(1);
    if (job.repeat > most_repeats) repeat->refuse("a job repeats at most 10^12 times");
  }
  const std::string label = root.at("source").text();
  const fs::path file = folder / label;
  const auto options = root.find("options");
  const KernelSource source{.source = files::read_text(file),
                            .options = options ? options->text() : "",
                            .label = label,
                            .includes = {file.parent_path(), folder}};
  if (source.source.find('\0') != std::string::npos) reject("{} is not UTF-8 text; save it as such", label);
  if (const auto buffers = root.find("buffers")) read_buffers(*buffers, folder, job);
  if (const auto swaps = root.find("swap")) read_swaps(*swaps, job);
  for (const JobNode& launch : root.at("launches").items())
    job.workload.launches.push_back(read_launch(launch, source, job));
  if (job.workload.launches.empty()) root.at("launches").refuse("the list is empty");
  return job;
}

}  // namespace

void JobBuffer::for_each_piece(const files::PieceVisitor& visit) const {
  if (array) return visit(0, array->bytes());
  source ? source->for_each_piece(visit) : files::for_each_piece_of(form.size_bytes(), files::piece_bytes, visit);
}

Job load_job(const fs::path& path, Holding holding) {
  Json json;
  try {
    json = read_json(path);
  } catch (const std::exception& error) {
    if (access(path.c_str(), X_OK) != 0 || !fs::is_regular_file(path)) throw;
    reject("{}\nif it is a program and no job file, use: clsel exec --split -- {}", error.what(), path.string());
  }
  try {
    Job job = read_job({json, ""}, path.parent_path());
    choose_distributed(job.buffers, holding);
    load_buffers(job);
    return job;
  } catch (const std::runtime_error& error) {
    reject("{}: {}", path.string(), error.what());
  }
}

}  // namespace clsel::command
