// Kernels go through the real outliner, and no device is needed.

#include "api/inference.hpp"

#include <fmt/core.h>

#include "api/translator.hpp"
#include "model/text.hpp"
#include "refusal.hpp"

using namespace clsel;

namespace {

constexpr std::uint64_t buffer_bytes = 4 << 16;
const NdRange line{1, {1024, 1, 1}, {64, 1, 1}};
const NdRange plane{2, {112, 112, 1}, {16, 4, 1}, {}, 1};

std::string name_of_access(const BufferArgument& piece) {
  const std::string name = split("undeclared read write update sum min max and or xor merge exclusive", ' ')
                               .at(static_cast<std::size_t>(piece.access));
  return piece.access == Access::merge ? fmt::format("merge{}", piece.unit)
         : piece.reduces()             ? fmt::format("{}:{}", name, opencl_name(piece.type))
                                       : name;
}

// The pieces in elements, as in "a update 64i+[0,64) [0,1000)"; or why the launch stays whole. `n` is 1000, `s.w` 100.
std::string inferred(const std::string& body, const NdRange& range = line, bool aliased = false,
                     const std::string& before = "", std::uint64_t devices = 2) {
  const std::string source = before + R"(
    typedef struct { float scale; int w; } Shape;
    inline float at(__global const float* from, int2 p, int w) { return from[p.y * w + p.x]; }
    __kernel void k(__global float* a, __global float* b, int n, Shape s) {
      const size_t i = get_global_id(0);
      const int x = i, y = get_global_id(1), w = s.w, l = get_local_id(0), g = get_group_id(0);)" +
                             body + "}";
  const auto bytes = [](std::vector<int> values) {
    return ScalarArgument{{}, {reinterpret_cast<char*>(values.data()), 4 * values.size()}};
  };
  Launch launch{
      .range = range,
      .arguments = {BufferArgument{{BufferId{0}, buffer_bytes}},
                    BufferArgument{{BufferId{aliased ? 0U : 1U}, buffer_bytes}}, bytes({1000}), bytes({0, 100})},
      .any_split = true};
  const Translator::Kernel kernel = Translator({{}}, {}).translate({"k", source, "", "k.cl"});
  REQUIRE_MESSAGE(kernel.error.empty(), kernel.error);
  Inferences().complete(launch, *kernel.sources.at(0), devices);
  std::vector<std::string> parts;
  for (const Reason& reason : reasons_whole(launch)) parts.push_back(describe(reason));
  if (!parts.empty()) return join(parts, "\n");
  if (launch.range.split != range.split) parts.push_back(fmt::format("along {}", launch.range.split));
  if (launch.range.strips > 1) parts.push_back(fmt::format("{} strips", launch.range.strips));
  for (const BufferArgument& piece : launch.pieces) {
    const Band& band = piece.band;
    if (piece.bounds.empty()) continue;
    parts.push_back(fmt::format(
        "{} {} {}[{},{})", piece.buffer.id == BufferId{0} ? 'a' : 'b', name_of_access(piece),
        piece.sliced() ? fmt::format("{}i+[{},{}) ", band.stride / 4, band.origin / 4, (band.origin + band.span) / 4)
                       : "",
        piece.bounds.begin / 4, piece.bounds.end / 4));
    if (band.pitch != 0)
      parts.back() += fmt::format(" {}j, {} rows of {}", band.cross_stride / 4, band.rows, band.pitch / 4);
  }
  return join(parts, "; ");
}

}  // namespace

TEST_CASE("footprints are inferred tightly") {
  const std::string own = "a update 64i+[0,64) [0,1024)";
  CHECK(inferred("if (x < n) a[x] += b[x];") == "a update 64i+[0,64) [0,1000); b read 64i+[0,64) [0,1000)");
  CHECK(inferred("if (i - 1 < n) a[i] = b[i - 1] + b[i + 1];") ==
        "a update 64i+[0,64) [1,1001); b read 64i+[-1,65) [0,1002)");
  CHECK(inferred("a[i] = b[(int)a[i]];") == own + "; b read [0,65536)");
  CHECK(inferred("a[i] = b[1023 - x];") == "a write 64i+[0,64) [0,1024); b read -64i+[960,1024) [0,1024)");
  CHECK(inferred("a[x / w * w + x % w] = b[i >> 3];") == "a write 64i+[0,64) [0,1024); b read 8i+[0,8) [0,128)");
  CHECK(inferred("vstore4(vload4(i, b + 4), i, a);") == "a update 256i+[0,256) [0,4096); b read 256i+[4,260) [4,4100)");
  CHECK(inferred("for (uint k = 0; k < 10; ++k) a[mad24(x, 10, (int)k)] = b[k];") ==
        "a update 640i+[0,640) [0,10240); b read [0,10)");
  CHECK(inferred("for (__global float* p = a + 3 * x; p < a + 3 * x + 3; ++p) *p = 0;") ==
        "a update 192i+[0,192) [0,3072)");
  CHECK(inferred("for (int k = 32; k > 0; k /= 2) if (l < k) a[x] += a[x + k];") == own);
  CHECK(inferred("if (l == 0) a[g] = 1; if (i == 0) b[5] = 1;") == "a update 1i+[0,1) [0,16); b update 1i+[5,6) [5,6)");
  CHECK(inferred("a[i] = b[i];", line, true) == own);
  CHECK(inferred("a[i] = b[i + 2000];", line, true) == own + "; a read 64i+[2000,2064) [2000,3024)");
}

TEST_CASE("a buffer's earlier contents are spared only where every byte is sure to be overwritten") {
  const auto overwrites = [](const std::string& body, const NdRange& range = line, bool aliased = false) {
    const std::string pieces = inferred(body, range, aliased);
    REQUIRE_MESSAGE(pieces.find(" [") != std::string::npos, pieces);
    return pieces.find("a write") != std::string::npos;
  };
  for (const std::string body : {"a[i] = b[i];", "if (x < n) a[x + 5] = 1;", "if (x >= n) return; a[x] = 1;",
                                 "float sum = 0; for (int k = 0; k < n && b[k] > 0; ++k) sum += b[k]; a[i] = sum;",
                                 "if (b[i] > 0) b[i] = 0; a[i] = 1;", "((__global char*)a)[i] = 1;"})
    CHECK_MESSAGE(overwrites(body), body);
  for (const std::string body :
       {"a[i] += 1;", "a[g * 72 + l] = 1;", "a[2 * i] = 1;", "if (b[i] > 0) a[i] = 1;", "if (x != 7) a[x] = 1;",
        "if (l < 63) a[x] = 1;", "if (x % 2) a[x] = 1;", "if (x < 9 || x > 20) a[x] = 1;", "a[x & ~1] = 1;",
        "a[g * 64 + l / 2] = 1;", "for (int k = 0; k < b[0]; ++k) a[i] = k;",
        "for (int k = 0; k < n; ++k) if (b[k] > 0) return; a[i] = 1;", "(b[0] > 0 ? a : b)[i] = 1;",
        "((__global float3*)a)[i] = 1;", "((__global float2*)a)[i].x = 1;", "b[i] = a[i]; a[i] = 1;",
        "if (x < n) a[x] = 1; else if (l == 63) a[x] = 2;",
        "a[i] = 1; if (l == 7 && atomic_inc((__global uint*)b) == 0) b[1] = x;"})
    CHECK_MESSAGE(!overwrites(body), body);
  CHECK(!overwrites("a[i] = b[i];", line, true));
  CHECK(overwrites("if (y < w) a[y * 112 + x] = 1;", plane));
  CHECK(!overwrites("if (x < w) a[y * 112 + x] = 1;", plane));
  CHECK(!overwrites("a[y * 128 + x] = 1;", plane));
  const NdRange rows{2, {112, 112, 1}, {16, 1, 1}, {}, 1};
  CHECK(overwrites("a[y * 112 + x] = 1;", rows));
  CHECK(!overwrites("a[(y + 1) * 114 + x + 1] = 1;", rows));
  CHECK(!overwrites("a[2 * i] = 1;", {1, {64, 1, 1}, {1, 1, 1}}));
}

TEST_CASE("a flag stands for the conditions under which it was set") {
  const std::string inner = "a update 60i+[2,62) [2,962)";
  CHECK(inferred("int inside = 0; if (l >= 2 && l < 62) { barrier(0); inside = 1; } if (inside) a[60 * g + l] = 1;") ==
        inner);
  CHECK(inferred("bool done; for (int k = 0; k < w / 50; ++k) { done = false; if (l > k && l < 63 - k) { barrier(0);"
                 "done = true; } if (k == w / 50 - 1) break; } if (done) a[60 * g + l] = 1;") == inner);
  check_says(inferred("int inside = l == 0; if (l >= 2 && l < 62) { barrier(0); inside = 1; }"
                      "if (inside) a[60 * g + l] = 1;"),
             "a merge4");
  CHECK(inferred("if (l < min(64, n - 64 * g)) a[64 * g + l] = 1;") == "a write 64i+[0,64) [0,1000)");
}

TEST_CASE("a flag that a search has set says nothing of where the search ended") {
  const std::string search =
      "int at = 0; if (x < n) for (int k = 0; k < 8; ++k) if (b[8 * x + k] == 7) { found = 1; at = k; break; }";
  for (const char* type : {"int", "bool"})
    check_says(inferred(fmt::format("{} found = 0; {} if (found) a[at * n + x] = 1;", type, search)), "8000)");
}

TEST_CASE("strided sets fall into pieces, and planes are cut where they are written") {
  CHECK(inferred("for (size_t k = i; k < 2 * n; k += get_global_size(0)) a[k] = 1;") ==
        "a update 64i+[0,64) [0,2000) 0j, 2 rows of 1024");
  CHECK(inferred("for (int k = 128 * g + l; k < 60 * n; k += 2048) a[x] += b[k] + b[k + 64];") ==
        "a update 64i+[0,64) [0,1024); b read 128i+[0,128) [0,60064) 0j, 30 rows of 2048");
  CHECK(inferred("if (x >= w || y >= w) return; for (int d = -1; d <= 1; ++d) a[y * w + x] += at(b, clamp((int2)(x, y "
                 "+ d), 0, w - 1), w);",
                 plane) == "a update 400i+[0,400) [0,10000); b read 400i+[-100,500) [0,10000)");
  CHECK(inferred("if (x < w && y < w) a[x * 200 + y] = b[x];", plane) ==
        "along 0; 4 strips; a update 3200i+[0,4) [0,19900) 4j, 16 rows of 200; b read 16i+[0,16) [0,100)");
}

TEST_CASE("columns and tiles are inferred as themselves, and few rows are cut along two dimensions") {
  CHECK(inferred("if (x < w) a[x * 200 + 3] = b[x * 200 + 7];") ==
        "a update 12800i+[3,4) [3,19804) 0j, 64 rows of 200; b read 12800i+[7,8) [7,19808) 0j, 64 rows of 200");
  CHECK(inferred("a[x * 112 + y] = b[y * 112 + x];", plane) ==
        "along 0; 4 strips; a update 1792i+[0,4) [0,12544) 4j, 16 rows of 112; "
        "b read 16i+[0,16) [0,12544) 448j, 22 rows of 16");
  CHECK(inferred("a[y * 64 + x] = 1;", {2, {64, 8, 1}, {16, 4, 1}, {}, 1}, false, "", 8) ==
        "along 0; 2 strips; a update 16i+[0,16) [0,512) 256j, 4 rows of 64");
  // Rows that are longer than their pitch run into the next.
  check_says(inferred("a[y * w + x] = 1;", plane), "a merge4");
}

TEST_CASE("stores that may meet are merged") {
  for (const char* body :
       {"a[x] = a[x + 1];", "a[x / 128] = 1;", "a[(uchar)x] = 1;", "a[x % w] = 1;", "a[min(x, 900)] = 1;",
        "a[(uint)x * 0x1000000u / 0x1000000u] = 1;", "(x & 1 ? b : a)[x] = a[x + 64];",
        "for (int k = 0; b[k] > 0; ++k) a[x + k] = 1;", "s.w = b[0]; int* p = &s.w; a[x * p[l & 0]] = 1;",
        "__global float* p[2] = {a, b}; p[l % 2][x] = 1;", "vstore3((float3)1, (int)b[i], a);",
        "((__global Shape*)a)[(int)b[i]] = s;", "atomic_xchg(a + 3, 1.0f);"})
    check_says(inferred(body), "a merge4");
  CHECK(inferred("a[0] = x;") == "a merge4 [0,1)");
  CHECK(inferred("for (int k = 0; k <= 1; ++k) a[x + k] = 1;") == "a merge4 64i+[0,65) [0,1025)");
  CHECK(inferred("((__global uchar*)a)[(uchar)b[0]] = 1; ((__global long*)a)[100] = 2;") ==
        "a merge1 [0,64); a merge8 [200,202); b read [0,1)");
  check_says(inferred("a[i] = b[i + 1];", line, true), "a merge4");
  check_says(inferred("a[0] = x;", line, false, "", 1), "may touch what others write to argument 0");
}

TEST_CASE("built-in functions that write have footprints") {
  const std::string own = "a update 64i+[0,64) [0,1024)";
  CHECK(inferred("sincos(1.0f, a + x); printf(\"%d\", x);") == "a write 64i+[0,64) [0,1024)");
  CHECK(inferred("atomic_cmpxchg((__global int*)a + x, 0, 1);") == own);
  CHECK(inferred("__local float t[64]; event_t e = async_work_group_strided_copy(t, b + 128 * g, 64, 2, 0);"
                 "wait_group_events(1, &e); async_work_group_copy((__global float4*)a + 16 * g, (__local float4*)t, "
                 "16, 0);") == own + "; b read 128i+[0,127) [0,2047)");
}

TEST_CASE("atomics are reductions if nothing sees their results, and else a speculation") {
  const std::string before = R"(
    #pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
    #define A ((volatile __global int*)a)
    #define SUM(next) int seen = *A, old; do { old = seen; seen = atomic_cmpxchg(A, old, as_int(next)); } while (seen != old);
    typedef union { uint i; float f; } Both;
  )";
  const auto of = [&](const std::string& body) { return inferred(body, line, false, before); };
  CHECK(of("atomic_inc(A + (x & 3)); atomic_sub(A, 2); atomic_min(A + 4, x); atomic_max((__global uint*)a + 5, x);"
           "atom_and((__global long*)a + 3, x); atomic_or(A + 8, x); atomic_xor(A + 9, x);") ==
        "a sum:uint [0,4); a min:int [4,5); a max:uint [5,6); a and:ulong [6,8); a or:uint [8,9); a xor:uint [9,10)");
  CHECK(of("SUM(as_float(old) + x)") == "a sum:float [0,1)");
  CHECK(of("SUM(as_float(old) + s.scale * x)") == "a sum:float [0,1)");
  CHECK(of("Both old, next; do { old.f = *a; next.f = old.f - x; } while (atomic_cmpxchg((__global uint*)a, old.i, "
           "next.i) != old.i);") == "a sum:float [0,1)");
  for (const char* body :
       {"b[i] = atomic_inc(A);", "atomic_inc(A); atomic_min(A, 1);", "atomic_inc(A); b[i] = a[0];",
        "atomic_min(A, x); atomic_min((__global uint*)a, x);", "atomic_inc(A); if (x == 0) a[0] = 0;",
        "for (int k = 0; k < n; ++k) if (k == x && atomic_inc(A) == 0) b[i] = k;"})
    check_says(of(body), "a exclusive [0,1)");
  check_says(
      of("int t[4] = {x, l, g, n}; for (int k = 0; k < n; ++k) if (t[k & 3] == k && atomic_inc(A) == 0) { volatile int "
         "one = 1; b[i] = one; }"),
      "a exclusive [0,1)");
  for (const char* body : {"SUM(as_float(old) + x) b[i] = old;", "SUM(as_float(old) * x)", "SUM(x - as_float(old))",
                           "SUM(as_float(old) + as_float(old) / 2)", "SUM(fmax(as_float(old), 1))"})
    check_says(of(body), "wait for each other");
}

TEST_CASE("in doubt, a launch stays whole, and every cause is named") {
  for (const char* body :
       {"while (atomic_cmpxchg((__global int*)a, 0, 1) != 0) {}",
        "if (g == 0) a[0] = 1; else while (a[0] == 0) barrier(CLK_GLOBAL_MEM_FENCE);",
        "a[g] = 1; for (int k = 0; k < 16;) k += ((volatile __global int*)a)[k] != 0;",
        "__local int t; do { if (l == 0) t = atomic_inc((__global int*)a); barrier(1); } while (t < n);"})
    check_says(inferred(body), "may wait for each other at argument 0");
  check_says(inferred("a[x] = 1; b[x] = ((volatile __global float*)a)[0];"), "volatile access to argument 0");
  check_says(inferred("a[x] = 1; mem_fence(CLK_GLOBAL_MEM_FENCE); b[x] = a[0];"), "memory fence");
  const std::string both =
      inferred("a[x % w] = 1; ((__global char*)a)[x % w] = 1;\nb[0] = ((volatile __global float*)b)[x];");
  check_says(both, "volatile access to argument 1 (k.cl:7)");
  check_says(both, "stores to argument 0 may overlap, and differ in size or alignment (k.cl:6)");
  check_says(inferred("((__global P*)a)[x % w].x = 1;", line, false,
                      "typedef struct __attribute__((packed)) { char c; int x; } P;"),
             "differ in size or alignment");
  check_says(inferred("if (l == 0) printf(\"%d\", atomic_inc((__global int*)a));"), "it prints");
  check_says(inferred("*(__global float*)((__global long*)b)[i] = 1;"),
             "pointer that comes from a buffer or from an integer");
  check_says(inferred("int k = 0; if (l) goto inside; while (k < n) { a[x] += 1; inside: ++k; }"), "middle of a loop");
}
