// Generated kernels, split as inference allows, against the same launches whole. INFERENCE_KERNELS and INFERENCE_SEED
// choose them.

#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <bit>
#include <iostream>
#include <random>

#include "api/choice.hpp"
#include "api/workload.hpp"
#include "model/text.hpp"

using namespace clsel;

namespace {

constexpr std::uint64_t elements = 4096;
constexpr int kernels_per_program = 8;

Cluster* cluster = nullptr;

// Reads come before the barrier, and what is written depends on the place only. So the whole launch has one result
// unless work-groups read what others write.
class Generator {
 public:
  explicit Generator(std::uint32_t seed) : random_(seed) {}

  int below(int count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }

  std::string kernel(const std::string& name, bool flat) {
    flat_ = flat;
    names_ = {"x", "l", "g", "n", "m", "y"};
    base_ = flat ? pick({"x", "x", "(g * (int)get_local_size(0) + l)", "(n * 8 - x)"})
                 : pick({"(y * n + x)", "(x * m + y)", "(y * 64 + x)"});
    base_ = fmt::format("{} * {}", base_, pick({"1", "1", "2", "4", "8"}));
    std::string reads;
    for (int i = below(3); i >= 0; --i) reads += statement(2, false);
    std::string writes;
    for (int i = below(2); i >= 0; --i) writes += statement(2, true);
    shared_kind_ = below(shared_kinds + 3);
    operations_ = {atomic_operation(), atomic_operation()};
    for (int i = shared_kind_ < shared_kinds ? below(2) : -1; i >= 0; --i) writes += statement(2, true, true);
    // With neither, `some` is overwritten.
    const std::string guard = below(2) == 0 ? "" : "if (" + condition() + ") ";
    const int gap = below(3) == 0 ? 3 : 0;
    return fmt::format(R"(
      __kernel void {}(__global const uint* in, __global uint* out, __global uint* sums, __global uint* shared,
                       __global const uint* sorted, __global uint* some, int n, int m) {{
        const int x = get_global_id(0), y = get_global_id(1), l = get_local_id(0), g = get_group_id(0);
        uint sum = 0;
        {}
        const uint id = (y - get_global_offset(1)) * get_global_size(0) + x - get_global_offset(0);
        sums[id] = sum;
        {}some[id + {} * get_group_id({})] = id;
        barrier(CLK_GLOBAL_MEM_FENCE);
        {}
      }})",
                       name, reads, guard, gap, flat ? 0 : 1, writes);
  }

  static constexpr const char* helpers = R"(
    uint get(__global const uint* from, int i) { return i >= 0 && i < 4096 ? from[i] : 1; }
    uint get4(__global const uint* from, uint i) { return i < 1024 ? vload4(i, from).w + vload4(i, from).x : 1; }
    void put(__global uint* to, long i) { if (i >= 0 && i < 4096) to[i] = i * 7 + 3; }
    void put2(__global uint* to, int i) { if (i < 0 || i >= 2048) return; vstore2((uint2)(i * 14 + 3, i * 14 + 10), i, to); }
    #pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
    #pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
    // The floats stay whole numbers, so every order gives the same sum.
    void add_float(volatile __global uint* to, float x) {
      uint seen = *to, old;
      do { old = seen; seen = atomic_cmpxchg(to, old, as_uint(as_float(old) + x)); } while (seen != old);
    }
  )";

 private:
  std::string pick(const std::vector<std::string>& choices) {
    return choices[static_cast<std::size_t>(below(static_cast<int>(choices.size())))];
  }

  // Arithmetic is unsigned where it may wrap.
  std::string number(int depth) {
    if (depth == 0 || below(4) == 0) return below(3) == 0 ? std::to_string(below(6)) : pick(names_);
    const std::string a = number(depth - 1);
    const std::string b = number(depth - 1);
    const std::string form = pick({"(int)((uint){0} + {1})",
                                   "(int)((uint){0} - {1})",
                                   "(int)((uint){0} * {1})",
                                   "({0} / {2})",
                                   "({0} % {2})",
                                   "(int)((uint){0} % {2})",
                                   "(int)((uint){0} / {2})",
                                   "({0} >> {2})",
                                   "(int)((uint){0} >> {2})",
                                   "(int)((uint){0} << {2})",
                                   "({0} & {2})",
                                   "({0} & -{2})",
                                   "({0} & {1})",
                                   "({0} | {2})",
                                   "({0} | {1})",
                                   "({0} ^ {2})",
                                   "min({0}, {1})",
                                   "max({0}, {1})",
                                   "(int)min((uint){0}, (uint){1})",
                                   "clamp({0}, 0, n * {2})",
                                   "(int)(uchar){0}",
                                   "(int)(char)((uint){0} * 9)",
                                   "({0} < {1} ? {0} : {2})",
                                   "(int)((uint){0} * 0x10000000u)",
                                   "(int)abs({0} / 2)",
                                   "mad24((int)(short){0}, {2}, 1)",
                                   "(int)(get(in, {0}) % {2})",
                                   "(int)sorted[{0} & 1023]",
                                   "(int)((__global const uchar*)sorted)[4 * (x & 255) + {2}]",
                                   "((int2)({0}, {1})).y"});
    return fmt::format(fmt::runtime(form), a, b, 1 + below(8));
  }

  std::string place(bool writes) {
    std::string a = number(writes ? 1 : 3);
    switch (below(writes ? 8 : 6)) {
      case 0: return a;
      case 1:
      case 2: return fmt::format("(int)((uint){} + {})", base_, a);
      case 3: return fmt::format("clamp({} + {}, {}, n * m)", base_, below(40) - 20, below(9));
      case 4: return fmt::format("({} + {} * 600)", base_, pick({names_.back(), "(x & 1)", "2"}));
      case 5: return fmt::format("({} + ({} & {}))", base_, a, below(4));
      default: return base_;
    }
  }

  std::string condition() {
    const std::string a = number(1);
    const std::string b = number(1);
    const std::string test =
        fmt::format("{}{} {} {}", pick({"", "", "(uint)"}), a, pick({"<", "<=", ">", ">=", "==", "!="}), b);
    return below(3) > 0 ? test : fmt::format("({} {} {})", test, pick({"&&", "||"}), condition());
  }

  std::string loop(int depth, bool writes, bool shares) {
    const std::string form = pick(
        {"for (int {0} = 0; {0} < m / 8; ++{0}) {{ {1} }}", "for (int {0} = -2; {0} <= 2; ++{0}) {{ {1} }}",
         "for (int {0} = 3; {0} >= 0; {0} -= 2) {{ {1} }}", "for (int {0} = 4; {0} > 0; {0} >>= 1) {{ {1} }}",
         "for (int {0} = 1; {0} < 6; {0} *= 2) {{ {1} }}", "{{ int {0} = 0; do {{ {1} }} while (++{0} < l % 3); }}",
         "for (int {0} = x; {0} < n * 9; {0} += get_global_size(0)) {{ {1} }}",
         "for (uchar u = 253; u != 2; ++u) {{ const int {0} = u; {1} }}",
         "{{ int {0} = 0; while ({0} < 5 && get(in, x + {0}) % 3) ++{0}; {1} }}"});
    names_.push_back(fmt::format("k{}", depth));
    const std::string body = statement(depth - 1, writes, shares);
    std::string text = fmt::format(fmt::runtime(form), names_.back(), body);
    names_.pop_back();
    return text;
  }

  // A call that wants an index and a value. Signed, unsigned and wide ones work on the same bytes.
  std::string atomic_operation() {
    const std::string name = pick({"add", "sub", "min", "max", "and", "or", "xor"});
    return pick({"atomic_" + name + "(shared + {0} + {1} % 64u, {2});",
                 "atomic_" + name + "((__global int*)shared + {0} + {1} % 64u, {2});",
                 "atom_" + name + "((__global long*)(shared + {0}) + {1} % 32u, (long){2} * 0x1234567);"});
  }

  // Work-groups meet in `shared`, but in ways whose result does not depend on their order.
  std::string shared_write() {
    const std::string at = fmt::format("(uint){}", place(below(2) == 0));
    const int half = below(2);
    switch (shared_kind_) {
      case 0:
        return fmt::format(fmt::runtime(operations_.at(static_cast<std::size_t>(half))), 64 * half, at, number(2));
      case 1: return fmt::format("add_float(shared + {} % 16, {} & 3);", at, number(2));
      case 2:
        return fmt::format("{{ uint at = {0} % 8192; ((__global {1}*)shared)[at] = at * 5; }}", at,
                           operations_[0].size() % 2 == 0 ? "uchar" : "ushort");
      case 3:
        return fmt::format("{{ uint at = {} % 1024; {}; }}", at,
                           pick({"((__global uint4*)shared)[at] = (uint4)(0, 1, 2, 3) + 4 * at",
                                 "vstore3((uint3)(0, 1, 2) + 3 * at, at, shared)"}));
      // Stores of different sizes, which agree on each byte.
      case 4:
        return fmt::format("((__global {}*)shared)[{} % 2048] = -1;", pick({"uchar", "ushort", "uint", "ulong"}), at);
      // In place, through a permutation that a table chooses.
      case 5: return fmt::format("shared[(id * (in[4090] | 1) + in[4091]) % 4096] += {};", number(2));
      case 6:
        return fmt::format(
            "for (uint at = sorted[id]; at < sorted[id + {}]; ++at) shared[at] = at + sorted[sorted[at] / 8];",
            1 + half);
      // Tickets fill the start of a list.
      case 7:
        return fmt::format("if (id % {} == 7) shared[1 + atomic_inc(shared) % 4000] = 7;", pick({"8", "64", "999"}));
      default:
        return "if (id % 16 == 0) for (bool done = false; !done;) if (atomic_cmpxchg(shared + 1, 0, 1) == 0) {"
               " ++*(volatile __global uint*)shared; mem_fence(CLK_GLOBAL_MEM_FENCE); atomic_xchg(shared + 1, 0); done "
               "= true; }";
    }
  }

  std::string flagged(int depth, bool writes, bool shares) {
    const std::string form = pick({"{{ {0} f = 0; if ({1}) {{ sum += in[7]; f = 1; }} if ({4}f) {{ {3} }} }}\n",
                                   "{{ {0} f = {2}; if ({1}) {{ sum += in[7]; f = 0; }} if ({4}f) {{ {3} }} }}\n",
                                   "{{ {0} f = 1; for (int r = 0; r < m / 8; ++r) {{ f = 0; if ({1} && l >= r) {{ sum "
                                   "+= in[r]; f = 1; }} if (r == "
                                   "n / 8 - 1) break; }} if ({4}f) {{ {3} }} }}\n"});
    const std::array parts{pick({"bool", "int"}), condition(), condition(), statement(depth - 1, writes, shares),
                           pick({"", "", "!"})};
    return fmt::format(fmt::runtime(form), parts[0], parts[1], parts[2], parts[3], parts[4]);
  }

  // A flag, and the place where a search has set it.
  std::string searched(int depth, bool writes, bool shares) {
    const std::string at = fmt::format("k{}", depth);
    const std::string guard = condition();
    names_.push_back(at);
    const std::string body = statement(depth - 1, writes, shares);
    names_.pop_back();
    return fmt::format(
        "{{ {0} f = 0; int {1} = 0; if ({2}) for (int r = 0; r < 6; ++r) if (in[x % 512 * 6 + r] % 4 == 0) "
        "{{ f = 1; {1} = r; break; }} if (f) {{ {3} }} }}\n",
        pick({"bool", "int"}), at, guard, body);
  }

  std::string statement(int depth, bool writes, bool shares = false) {
    const int kind = depth > 0 ? below(7) : 4;
    if (kind == 6) return searched(depth, writes, shares);
    if (kind == 5) return flagged(depth, writes, shares);
    if (kind == 0) return loop(depth, writes, shares);
    if (kind <= 2) {
      const std::string test = condition();
      const std::string body = statement(depth - 1, writes, shares);
      return fmt::format("if ({}) {{ {} }} else {{ {} }}\n", test, body,
                         kind == 1 ? "" : statement(depth - 1, writes, shares));
    }
    if (shares) return shared_write() + "\n";
    const std::string at = place(writes);
    if (writes) return fmt::format("{}(out, {});\n", below(6) == 0 ? "put2" : "put", at);
    const std::string from = !flat_ ? "in" : pick({"in", "in", "in", "in", "in", "in", "(x & 2 ? in : out)", "out"});
    return fmt::format("sum = sum * 31 + {}({}, {});\n", below(5) == 0 ? "get4" : "get", from, at);
  }

  static constexpr int shared_kinds = 9;

  std::mt19937 random_;
  int shared_kind_ = 0;
  std::array<std::string, 2> operations_;
  std::vector<std::string> names_;
  std::string base_;
  bool flat_ = false;  // In a plane, the work-groups of one layer would race if they read `out`.
};

using Arrays = std::array<std::vector<std::uint32_t>, 6>;

ScalarArgument scalar(int value) { return {ElementType::int32, {reinterpret_cast<const char*>(&value), sizeof value}}; }

Launch random_launch(Generator& generator, bool flat) {
  const auto size = [&](int count) { return static_cast<std::uint64_t>(generator.below(count)); };
  Launch launch{.any_split = true};
  launch.range = flat ? NdRange{1, {4 * (3 + size(20)), 1, 1}, {4, 1, 1}, {size(2) * 5, 0, 0}}
                      : NdRange{2, {4 * (2 + size(3)), 2 * (2 + size(6)), 1}, {4, 2, 1}, {0, size(2) * 3, 0}, 1};
  for (const std::uint64_t buffer : {flat && size(8) == 0 ? 1UL : 0UL, 1UL, 2UL, 3UL, 4UL, 5UL})
    launch.arguments.emplace_back(BufferArgument{{BufferId{buffer}}});
  for (int i = 0; i < 2; ++i) launch.arguments.emplace_back(scalar(8 + generator.below(24)));
  return launch;
}

// Whether work-groups may read what others store in `out`, so that even the whole launch has several results.
bool may_race(const Launch& launch, BufferId out) {
  const auto has = [&](Access access) {
    return std::ranges::any_of(
        launch.pieces, [&](const BufferArgument& piece) { return piece.buffer.id == out && piece.access == access; });
  };
  return has(Access::merge) && has(Access::read);
}

// Nothing if `must_split` and it would not be.
std::optional<Arrays> run(Session& session, KernelId kernel, Launch launch, bool must_split) {
  Arrays arrays;
  std::vector<BufferRef> buffers;
  for (auto& array : arrays) {
    array.resize(elements);
    std::ranges::generate(array, std::minstd_rand(buffers.size() + 1));
    if (buffers.size() == 4) {
      for (std::uint32_t& value : array) value %= elements;
      std::ranges::sort(array);
    }
    // An open lock, and floats.
    for (std::size_t i = 0; i < 16 && buffers.size() == 3; ++i)
      array[i] = i < 2 ? 0 : std::bit_cast<std::uint32_t>(2.0F);
    buffers.push_back(session.add_buffer(reinterpret_cast<std::byte*>(array.data()), 4 * elements));
  }
  launch.kernel = kernel;
  rebind(launch, buffers);
  const Launch prepared = session.prepare(launch);
  const bool runs = !must_split || (reasons_whole(prepared).empty() && !may_race(prepared, buffers[1].id));
  if (runs) session.launch(launch);
  session.request_all();
  session.wait();
  for (const BufferRef buffer : buffers) session.remove_buffer(buffer.id);
  return runs ? std::optional(arrays) : std::nullopt;
}

int number_in(const char* variable, int otherwise) {
  return std::stoi(setting("", variable, std::to_string(otherwise)));
}

}  // namespace

TEST_CASE("an inferred split gives what the whole launch gives") {
  Survey survey = discover(*cluster);
  const std::vector<Device> devices = choose(survey, {.rule = Rule::all}).devices;
  Cluster alone(nullptr);
  Session whole(alone, {*std::ranges::find(devices, 0, [](const Device& device) { return device.facts.rank; })},
                {.learns = false, .inferring = Inferring::never});
  Session split(*cluster, devices,
                {.scheduler = Scheduler::greedy, .chunks = 64, .learns = false, .checking = Checking::quick});
  Generator generator(static_cast<std::uint32_t>(number_in("INFERENCE_SEED", 9)));
  int launches = 0;
  for (int made = 0; made < number_in("INFERENCE_KERNELS", 64); made += kernels_per_program) {
    std::vector<std::string> texts;
    for (int i = 0; i < kernels_per_program; ++i) texts.push_back(generator.kernel(fmt::format("k{}", i), i % 2 == 0));
    for (int i = 0; i < kernels_per_program; ++i) {
      const KernelSource source{fmt::format("k{}", i), Generator::helpers + join(texts, "\n"), "-w", "generated"};
      const KernelId in_split = split.add_kernel(source);
      const KernelId in_whole = whole.add_kernel(source);
      for (int round = 0; round < 4; ++round, ++launches) {
        const Launch launch = random_launch(generator, i % 2 == 0);
        const std::optional<Arrays> result = run(split, in_split, launch, true);
        if (result)
          REQUIRE_MESSAGE((result == run(whole, in_whole, launch, false)), "kernel ", made + i, ", round ", round,
                          texts[i]);
      }
      // The first keeps the program built for the rest.
      if (i == 0) continue;
      split.remove_kernel(in_split);
      whole.remove_kernel(in_whole);
    }
  }
  const std::uint64_t compared = split.summary().launches_split;
  std::cout << compared << " of " << launches << " launches were split\n";
  CHECK(compared * 2 > launches);
}

int main(int argc, char** argv) {
  try {
    std::unique_ptr<Fabric> fabric = connect({});
    if (fabric && fabric->rank() != 0) {
      serve(std::move(fabric));
      return 0;
    }
    Cluster all(std::move(fabric));
    cluster = &all;
    return doctest::Context(argc, argv).run();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
