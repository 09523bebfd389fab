// Kernels go through the real outliner, and no device is needed.

#include "api/inference.hpp"

#include <fmt/core.h>

#include "model/text.hpp"
#include "refusal.hpp"

using namespace clsel;

namespace {

constexpr std::uint64_t buffer_bytes = 4 << 16;
const NdRange line{1, {1024, 1, 1}, {64, 1, 1}};
const NdRange plane{2, {112, 112, 1}, {16, 4, 1}, {}, 1};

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
  Inferences().complete(launch, {"k", source}, devices);
  if (const auto reason = why_whole(launch)) return *reason;
  std::vector<std::string> parts;
  if (launch.range.split != range.split) parts.push_back(fmt::format("along {}", launch.range.split));
  if (launch.range.strips > 1) parts.push_back(fmt::format("{} strips", launch.range.strips));
  for (const BufferArgument& piece : launch.pieces) {
    const Band& band = piece.band;
    if (piece.bounds.empty()) continue;
    parts.push_back(fmt::format(
        "{} {} {}[{},{})", piece.buffer.id == BufferId{0} ? 'a' : 'b', piece.writes() ? "update" : "read",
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
  CHECK(inferred("a[i] = b[1023 - x];") == own + "; b read -64i+[960,1024) [0,1024)");
  CHECK(inferred("a[x / w * w + x % w] = b[i >> 3];") == own + "; b read 8i+[0,8) [0,128)");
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

TEST_CASE("strided sets fall into pieces, and planes are cut where they are written") {
  CHECK(inferred("for (size_t k = i; k < 2 * n; k += get_global_size(0)) a[k] = 1;") ==
        "a update 64i+[0,64) [0,2000) 0j, 2 rows of 1024");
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
  check_says(inferred("a[y * w + x] = 1;", plane), "may touch what others write");
}

TEST_CASE("in doubt, a launch stays whole") {
  for (const char* body : {"a[0] = x;", "a[x] = a[x + 1];", "a[x / 128] = 1;", "a[(uchar)x] = 1;", "a[x % w] = 1;",
                           "a[min(x, 900)] = 1;", "a[(uint)x * 0x1000000u / 0x1000000u] = 1;",
                           "for (int k = 0; k <= 1; ++k) a[x + k] = 1;", "(x & 1 ? a : b)[x] = b[x + 64];"})
    check_says(inferred(body), "may touch what others write");
  check_says(inferred("a[i] = b[i + 1];", line, true), "may touch what others write");
  check_says(inferred("a[(int)b[i]] = 1;"), "depends on data");
  check_says(inferred("for (int k = 0; b[k] > 0; ++k) a[x + k] = 1;"), "depends on data");
  check_says(inferred("s.w = b[0]; int* p = &s.w; a[x * p[l & 0]] = 1;"), "argument 0");
  check_says(inferred("sincos(1.0f, a + x);"), "argument 0");
  check_says(inferred("atomic_inc((__global int*)b);"), "atomics on argument 1");
  check_says(inferred("__global float* p[2] = {a, b}; p[l % 2][x] = 1;"), "pointer that comes from memory");
  check_says(inferred("printf(\"%d\", x);"), "printf");
  check_says(inferred("int k = 0; if (l) goto inside; while (k < n) { a[x] += 1; inside: ++k; }"), "middle of a loop");
  check_says(inferred("a[x * STEP] = 1;", line, false,
                      "#ifdef __NV_CL_C_VERSION\n#define STEP 0\n#else\n#define STEP 1\n#endif\n"),
             "__NV_CL_C_VERSION");
  check_says(
      inferred("a[x] = 1;", line, false, "#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#endif\n"),
      "a update");
}
