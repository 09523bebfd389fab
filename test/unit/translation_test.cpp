// Sources go through the real Clang. The devices' compilers are stand-ins.

#include <fmt/core.h>

#include "api/macro_probe.hpp"
#include "api/translator.hpp"
#include "refusal.hpp"

using namespace clsel;

namespace {

// The second compiler defines every name that it is asked for, as 0.
Translator::Kernel on_two_compilers(const std::string& source, const std::string& options = "") {
  const auto probe = [](const KernelSource&) {
    std::vector<std::vector<std::string>> names(2, {"clsel_macros"});
    for (int i = 0; i < 8; ++i) names[1].push_back(fmt::format("clsel_macro_{}_64", i));
    return names;
  };
  return Translator({{{.name = "one"}}, {{.name = "two"}}}, probe).translate({"k", source, options, "k.cl"});
}

KernelTraits traits_of(const std::string& body, const std::string& before = "") {
  const Translator::Kernel kernel = on_two_compilers(before + "\n__kernel void k(__global float* a) {" + body + "}");
  REQUIRE_MESSAGE(kernel.error.empty(), kernel.error);
  return kernel.sources.at(0)->traits;
}

}  // namespace

TEST_CASE("a kernel's traits are those of the code that it reaches") {
  const KernelTraits plain = traits_of("float8 x = a[get_global_id(0)]; a[0] = x.s1; // get_group_id(0), printf\n",
                                       "void unused(__local float16* p) { p[get_num_groups(0)] = 1; }");
  CHECK((plain.geometry == 0 && !plain.sees_groups && plain.alignment == 16 && !plain.prints && plain.buffers == 1));
  const KernelTraits pasted = traits_of("a[0] = outer();",
                                        "#define GET(x) get_##x(0)\nint inner(void) { return GET(group_id); }\n"
                                        "int outer() { return inner() + GET(global_size); }");
  CHECK((pasted.geometry == (first_groups | global_sizes) && pasted.sees_groups));
  CHECK(traits_of("((__global S*)a)->x = 1;", "typedef struct { float8 x; } S;").alignment == 128);
  CHECK(traits_of("__local int x; x = 1; a[0] = x;").sees_groups);
  CHECK(traits_of("atomic_inc((__global int*)a);").marks_atomics);
  CHECK_FALSE(traits_of("__local int x; atomic_inc(&x);").marks_atomics);
}

TEST_CASE("code depends on the device only if its tokens do") {
  const std::string kernel = "__kernel void k(__global int* a) { a[0] = VALUE; }";
  const auto obstacle = [&](const std::string& before) {
    return on_two_compilers(before + kernel, "-DVALUE=ONE").obstacle.value_or(Reason{"none"}).cause;
  };
  check_says(obstacle("#ifdef innocent\n#define ONE 1\n#else\n#define ONE 2\n#endif\n"), "by innocent");
  CHECK(obstacle("#ifdef __NV_X\n#pragma OPENCL EXTENSION all : disable\n#endif\n#define ONE __LINE__\n") == "none");
  CHECK(obstacle("#define __NV_Y 1\n#if __NV_Y\n#define ONE 1\n#endif\n") == "none");
  check_says(obstacle("#define ONE __OPENCL_C_VERSION__\n"), "by __OPENCL_C_VERSION__");
}

TEST_CASE("the shipped text needs no macro of the user's, and no added name is taken") {
  const Translator::Kernel kernel = on_two_compilers(
      "#undef M_PI\n__kernel void k(__global int* clsel_shift_0) {\n#pragma unroll N\n"
      "for (int i = 0; i < N; ++i) clsel_shift_0[i] = -NEGATIVE + INT_MAX; }",
      "-D N=4 -cl-mad-enable -DNEGATIVE=-1");
  const KernelSource& source = *kernel.sources.at(0);
  CHECK(source.options == "-cl-mad-enable");
  for (const char* part : {"#undef M_PI", "unroll 4", "- -1 + INT_MAX"}) check_says(source.source, part);
  check_says(source.rewritten.at(0), "ulong clsel0_shift_0");
}

TEST_CASE("options and pragmas mean what they mean to a driver") {
  const std::string kernel = "__kernel void k(__global int* a) { a[0] = VALUE; }";
  check_says(on_two_compilers(kernel, R"(-DVALUE="'\n' + 'b'")").sources.at(0)->source, R"(= '\n' + 'b';)");
  const std::string quiet = "#pragma GCC diagnostic ignored \"-Wundef\"\n#if LEVEL > 1\n#endif\n";
  check_says(on_two_compilers(quiet + kernel, "-DVALUE=1").sources.at(0)->macro_checks, "LEVEL");
}

TEST_CASE("a static function in another unit may have a kernel's name") {
  const KernelSource linked{
      .name = "k", .units = {{"__kernel void k(__global int* a) { *a = 1; }"}, {"static int k(int x) { return x; }"}}};
  CHECK(Translator({{}}, {}).translate(linked).sources.at(0)->traits.buffers == 1);
}

TEST_CASE("a macro's value keeps its sign and type") {
  const auto value = [](std::uint64_t bits, bool negative) {
    std::vector<std::string> names{"clsel_macro_0_64", negative ? "clsel_macro_0_65" : ""};
    for (int bit = 0; bit < 64; ++bit)
      names.push_back((bits >> bit & 1) != 0 ? fmt::format("clsel_macro_0_{}", bit) : "");
    return read_macro_probe({{"X", true}}, names).at(0).value;
  };
  CHECK(value(120, false) == "120");
  CHECK(value(UINT32_MAX, false) == "0xffffffff");
  CHECK(value(static_cast<std::uint64_t>(std::int64_t{INT32_MIN}), true) == "(-2147483647 - 1)");
}
