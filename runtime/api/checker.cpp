#include "api/checker.hpp"

#include <cstring>

#include "analysis/launches.hpp"
#include "api/survey.hpp"
#include "api/testbed.hpp"
#include "check/proof.hpp"
#include "model/text.hpp"
#include "opencl/clock.hpp"
#include "opencl/ram.hpp"

namespace clsel {
namespace {

// The launches that are remembered as checked, for each kernel.
constexpr std::size_t most_passed_launches = 4096;
// A kernel whose launches all differ gets a quick check only while it has steps to spend. It starts with those of some
// milliseconds, and a launch earns about a hundredth of what it costs at the least.
constexpr std::int64_t first_credit_steps = 1 << 19;
constexpr std::int64_t steps_for_a_launch = 2;
constexpr double work_items_for_a_step = 1 << 16;
// New declarations are always examined. Further launches get this much time, and as much as the rest of the run takes.
constexpr double granted_seconds = 0.2;
// A trial holds each buffer's contents, its copy and a result.
constexpr std::uint64_t copies_in_a_trial = 3;

std::uint64_t key_of_declarations(const Launch& launch) {
  std::uint64_t key = launch.range.split;
  for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
    const auto* own = std::get_if<BufferArgument>(&launch.arguments[i]);
    if (own == nullptr) continue;
    mix(key, static_cast<std::uint64_t>(own->access) | first_argument_with(launch, own->buffer.id) << 8U |
                 static_cast<std::uint64_t>(own->type) << 24U | std::uint64_t{own->wrap} << 32U | own->halo << 33U);
    mix(key, own->slice - own->group_slice + (own->rows.buffer.bytes << 32U));
  }
  return key;
}

// Launches with the same key do the same, but for what their buffers hold.
std::uint64_t key_of(const Launch& launch, std::span<const std::uint32_t> steering) {
  std::uint64_t key = key_of_declarations(launch);
  const NdRange& range = launch.range;
  for (std::size_t d = 0; d < range.dimensions; ++d) {
    mix(key, range.global[d] ^ range.local[d] << 44U);
    mix(key, range.offset[d]);
  }
  for_each_buffer(launch, [&](const BufferArgument& argument) { mix(key, argument.buffer.bytes); });
  for (const std::uint32_t position : steering) {
    if (const auto* scalar = std::get_if<ScalarArgument>(&launch.arguments[position]))
      mix(key, std::hash<std::string>{}(scalar->bytes));
  }
  return key;
}

bool has_rows(const Launch& launch) {
  bool found = false;
  for_each_buffer(launch, [&](const BufferArgument& argument) { found = found || argument.rows.given(); });
  return found;
}

// What rows allow depends on a table that may not be written yet.
Launch without_rows(Launch launch) {
  for (Argument& argument : launch.arguments) {
    auto* own = std::get_if<BufferArgument>(&argument);
    if (own == nullptr || !own->rows.given()) continue;
    own->by_layer = std::make_shared<const LayerBounds>(LayerBounds{launch.range.layers(), {own->buffer.whole()}});
    if (own->access == Access::write) own->access = Access::update;
  }
  return launch;
}

bool overwrites(const Launch& launch, std::size_t position) {
  return !checks::allowance(launch, buffer_at(launch, position)->buffer.id, launch.range.whole()).overwritten.empty();
}

// What inference leaves open. It tells where a kernel may write, but not that it does.
checks::Positions unproven(const KernelOutline& outline, const Launch& launch) {
  checks::Positions open = checks::unproven_by_inference(outline, launch);
  for (const auto& [position, argument] : checks::buffers_in(launch)) {
    if (open.contains(position) || !overwrites(launch, position)) continue;
    if (checks::is_written_regularly(outline, launch, position)) {
      const checks::Inspection ends = checks::inspect(outline, launch, {}, {position}, checks::Layers::key);
      if (ends.key_layers_done && ends.doubts.empty() && !ends.mistake) continue;
    }
    open.insert(position);
  }
  return open;
}

}  // namespace

Checking checking_from_environment() {
  const std::string value = setting("", "CLSEL_CHECK");
  if (!value.empty() && value != "0" && value != "1")
    reject("CLSEL_CHECK is 1 for a full check or 0 for none, not \"{}\"", value);
  return value.empty() ? Checking::quick : value == "1" ? Checking::full : Checking::none;
}

bool Checker::waives(const Launch& launch, bool runs) {
  if (checking_ == Checking::none || launch.builtin != Builtin::none) return true;
  const bool full = checking_ == Checking::full;
  if (launch.stream != 0) {
    if (full && runs) ++summary_.untested["tasks are not checked"];
    return true;
  }
  const auto known = kernels_.find(launch.kernel);
  if (known == kernels_.end()) return false;
  Kernel& kernel = known->second;
  if (!full) {
    kernel.credit_steps +=
        steps_for_a_launch + static_cast<std::int64_t>(launch.range.work_items() / work_items_for_a_step);
    if (kernel.credit_steps < 0 && runs && kernel.declarations_seen.contains(key_of_declarations(launch))) return true;
  }
  const auto passed = kernel.passed.find(key_of(launch, kernel.steering));
  if (passed != kernel.passed.end() && full && runs) count(kernel, passed->second);
  return passed != kernel.passed.end();
}

Checker::Kernel& Checker::find(const Launch& launch, const KernelOutline& outline) {
  const auto [found, fresh] =
      kernels_.try_emplace(launch.kernel, Kernel{.name = outline.name, .credit_steps = first_credit_steps});
  Kernel& kernel = found->second;
  if (kernel.passed.size() >= most_passed_launches) kernel.passed.clear();
  if (!fresh) return kernel;
  std::set<std::uint32_t> scalars;
  std::set<std::uint32_t> tables;
  for (const Node& node : outline.nodes) {
    if (node.op == Op::argument) scalars.insert(node.a);
    if (node.op == Op::lookup) tables.insert(static_cast<std::uint32_t>(node.value));
  }
  kernel.steering.assign(scalars.begin(), scalars.end());
  kernel.tables.assign(tables.begin(), tables.end());
  return kernel;
}

void Checker::count(const Kernel& kernel, const Verdict& verdict) {
  ++(!verdict.obstacle.empty() ? summary_.untested[kernel.name + " " + verdict.obstacle]
     : verdict.tried           ? summary_.launches_tried
                               : summary_.launches_proven);
}

void Checker::check(const Launch& launch, const KernelOutline& outline, bool runs) {
  if (start_ == 0) start_ = now();
  Kernel& kernel = find(launch, outline);
  const checks::Inspection corners = checks::inspect_corners(outline, without_rows(launch));
  kernel.credit_steps -= static_cast<std::int64_t>(corners.steps);
  try {
    refuse_if_wrong(corners, launch, outline, {});
    if (checking_ == Checking::full && runs) check_fully(kernel, launch, outline);
  } catch (const Error&) {
    if (checking_ == Checking::full) ++summary_.launches_refused;
    throw;
  }
  if (checking_ == Checking::quick) {
    kernel.passed[key_of(launch, kernel.steering)];
    kernel.declarations_seen.insert(key_of_declarations(launch));
  }
}

void Checker::check_fully(Kernel& kernel, const Launch& launch, const KernelOutline& outline) {
  std::uint64_t key = key_of(launch, kernel.steering);
  mix(key, 1);
  for (const std::uint32_t position : kernel.tables) {
    if (const BufferArgument* table = buffer_at(launch, position)) mix(key, session_.version_of(table->buffer.id));
  }
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (argument.rows.given()) mix(key, session_.version_of(argument.rows.buffer.id));
  });
  if (const auto passed = kernel.passed.find(key); passed != kernel.passed.end()) return count(kernel, passed->second);

  session_.drain();
  const double begin = now();
  const bool is_new = kernel.declarations_seen.insert(key_of_declarations(launch)).second;
  if (!is_new && 2 * spent_seconds_ > granted_seconds + begin - start_)
    return count(kernel, {"was tested in other launches, and there was no time for all"});
  count(kernel, examine(kernel, launch, outline, key));
  (is_new ? start_ : spent_seconds_) += now() - begin;
}

Checker::Verdict Checker::examine(Kernel& kernel, const Launch& launch, const KernelOutline& outline,
                                  std::uint64_t key_with_tables) {
  checks::Positions open = unproven(outline, launch);
  checks::Positions twice;
  for (const auto& [position, argument] : checks::buffers_in(launch)) {
    if (checks::is_passed_twice(launch, argument->buffer.id)) twice.insert(position);
  }
  const std::uint64_t key = has_rows(launch) ? key_with_tables : key_of(launch, kernel.steering);
  Verdict verdict{checks::declares_anything(launch) ? "" : "declares nothing"};
  if (open.empty() && twice.empty() && kernel.tables.empty()) return kernel.passed[key] = verdict;

  // Whether the next such launch may do something else.
  bool depends_on_data = true;
  if (outline.obstacles.empty()) {
    analysis::Tables tables;
    for (const std::uint32_t position : kernel.tables) {
      const BufferArgument* table = buffer_at(launch, position);
      if (table == nullptr || table->buffer.distributed() ||
          checks::may_write(outline, launch, first_alias(launch, position)))
        continue;
      if (const std::byte* data = session_.contents_of(table->buffer)) tables[position] = {data, table->buffer.bytes};
    }
    // An index from a table may leave a buffer whose declaration is beyond doubt.
    checks::Positions followed = open;
    for (const auto& [position, argument] : checks::buffers_in(launch)) {
      if (!tables.empty()) followed.insert(position);
    }
    const checks::Inspection found = checks::inspect(outline, launch, tables, followed, checks::Layers::many);
    refuse_if_wrong(found, launch, outline, tables);
    const auto is_doubtful = [&](std::size_t position) { return found.doubts.contains(position); };
    depends_on_data = std::ranges::any_of(open, is_doubtful) || !twice.empty();
    if (found.complete) std::erase_if(open, std::not_fn(is_doubtful));
  }
  open.merge(twice);
  if (!open.empty()) verdict = try_out(launch, outline, open);
  if (!depends_on_data || !verdict.obstacle.empty())
    kernel.passed[kernel.tables.empty() ? key : key_with_tables] = verdict;
  return verdict;
}

Checker::Verdict Checker::try_out(const Launch& launch, const KernelOutline& outline,
                                  const checks::Positions& doubtful) {
  if (outline.prints) return {"prints, so it cannot run again"};
  if (uses_distributed(launch)) return {"has distributed buffers, which cannot be copied"};
  checks::Positions written;
  std::uint64_t bytes = 0;
  for (const auto& [position, argument] : checks::buffers_in(launch)) {
    if (checks::may_write(outline, launch, position)) written.insert(position);
    bytes += copies_in_a_trial * argument->buffer.bytes;
  }
  if (bytes > ram_limits().group_bytes) return {"has buffers too large to be copied"};
  const SessionTestbed testbed(session_, launch, doubtful, written);
  checks::Testbed bed = testbed.get();
  bed.has_atomics = !outline.obstacles.empty() || std::ranges::any_of(outline.touches, &Touch::is_atomic);
  checks::TrialResult result;
  try {
    result = checks::run_trial(launch, doubtful, bed, true);
  } catch (const Error& error) {
    if (error.fault() != Fault::bad_input) throw;
    return {"does not fit one device whole"};
  }
  if (const std::optional<checks::Mistake>& mistake = result.mistake) {
    refuse(*mistake, launch, outline,
           [&](const Launch& changed) { return !checks::run_trial(changed, {mistake->position}, bed, false).mistake; });
  }
  return {result.repeatable ? "" : "gives other results each time, so only its writes were tested", true};
}

void Checker::refuse_if_wrong(const checks::Inspection& found, const Launch& launch, const KernelOutline& outline,
                              const analysis::Tables& tables) {
  if (!found.mistake) return;
  const checks::Positions buffer{first_alias(launch, found.mistake->position)};
  refuse(*found.mistake, launch, outline, [&](const Launch& changed) {
    return !checks::inspect(outline, changed, tables, buffer, checks::Layers::many).mistake;
  });
}

void Checker::refuse(const checks::Mistake& mistake, const Launch& launch, const KernelOutline& outline,
                     const std::function<bool(const Launch&)>& is_right) {
  using Kind = checks::Mistake::Kind;
  const std::size_t position = mistake.position;
  // A slice of a buffer that is too short is wrong too, but that is not the cause.
  const checks::Inspection bare = checks::inspect_corners(outline, undeclared(launch));
  const checks::Mistake& cause = bare.mistake ? *bare.mistake : mistake;
  std::optional<BufferArgument> right;
  if (cause.kind == Kind::declaration)
    right = checks::right_declaration(launch, position, checks::likely_slice(outline, launch, position), is_right);
  const std::string text = checks::describe(cause, launch, session_.signature(launch.kernel), right);
  if (checking_ == Checking::full) fail(Fault::failed, "check failed: in {}, {}", outline.name, text);
  reject("cannot launch {}: {}", outline.name, text);
}

}  // namespace clsel
