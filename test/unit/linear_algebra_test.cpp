#include <random>

#include "lu/hpl_input.hpp"
#include "lu/lapack.hpp"
#include "lu/layout.hpp"
#include "lu/panel.hpp"
#include "model/blas.hpp"
#include "model/gemm_tuning.hpp"
#include "refusal.hpp"

using namespace clsel;

TEST_CASE("tiles keep within 32-bit indices, and add up to the whole product") {
  std::mt19937_64 random(1);
  for (int round = 0; round < 200; ++round) {
    const auto side = [&] { return 1 + random() % (std::uint64_t{1} << random() % 18); };
    const auto matrix = [&](std::uint64_t rows, std::uint64_t columns) {
      MatrixView<int> made{0, 0, 0, rows, columns, random() % 2 == 0};
      made.pitch = made.line_length() + (random() % 4 == 0 ? random() % (std::uint64_t{1} << 20) : 0);
      return made;
    };
    const std::array sides{side(), side(), side()};
    const Product<int> whole{matrix(sides[0], sides[2]), matrix(sides[2], sides[1]), matrix(sides[0], sides[1]), 1, 0};
    std::vector<Product<int>> tiles;
    add_tiles(whole, INT32_MAX, 1 << 27, 128, tiles);
    std::uint64_t terms = 0;
    std::uint64_t overwritten = 0;
    for (const Product<int>& tile : tiles) {
      REQUIRE(std::max({tile.a.span(), tile.b.span(), tile.c.span()}) <= INT32_MAX);
      terms += tile.c.rows * tile.c.columns * tile.depth();
      overwritten += tile.beta == 0 ? tile.c.rows * tile.c.columns : 0;
    }
    REQUIRE(terms == sides[0] * sides[1] * sides[2]);
    REQUIRE(overwritten == sides[0] * sides[1]);
  }
}

TEST_CASE("a product is cut where the fewest bytes move") {
  const auto needed_by_first = [](std::uint64_t m, std::uint64_t n, std::uint64_t parts) {
    const auto matrix = [](std::uint64_t id, std::uint64_t rows, std::uint64_t columns) {
      return MatrixView<BufferRef>{{BufferId{id}, 4 * rows * columns}, 0, columns, rows, columns};
    };
    const Launch launch =
        gemm_launch({matrix(1, m, 100), matrix(2, 100, n), matrix(3, m, n)}, ElementType::float32, parts, UINT64_MAX);
    std::uint64_t bytes = 0;
    for_each_buffer(launch, [&](const BufferArgument& argument) {
      bytes += footprint(argument, launch.range, {0, launch.range.layers() / parts}).needs.size();
    });
    return bytes / 4 / 100;
  };
  CHECK(needed_by_first(4096, 4096, 16) == 1024 + 1024);
  CHECK(needed_by_first(65536, 256, 16) == 4096 + 256);
  CHECK(needed_by_first(256, 65536, 16) == 256 + 4096);
}

TEST_CASE("the search for a tuning tries only valid parameters, and climbs to the best") {
  for (const int kind : {0, 1, 2, 3}) {
    GemmSearch search(kind / 2 == 1, kind % 2 == 1);
    while (const auto parameters = search.next()) {
      REQUIRE((parameters->empty() || is_valid(*parameters)));
      search.record(*parameters,
                    parameters->empty() ? 1 : 1000 - std::abs(static_cast<double>(parameters->front()) - 64));
    }
    const GemmTuning best = search.best();
    CHECK(best.parameters.at(0) == 64);
    CHECK(best.untuned_gflops == 1);
  }
}

TEST_CASE("several threads factorise a panel as LAPACK does") {
  lu::lapack::load();
  constexpr std::size_t block = 37;
  std::mt19937 random(1);
  std::vector<double> alone(5000 * block);
  std::ranges::generate(alone, [&] { return std::uniform_real_distribution(-1.0, 1.0)(random); });
  std::vector<double> together = alone;
  std::vector<double> singular = alone;
  std::vector<std::uint32_t> expected(2 * block);
  std::vector<std::uint32_t> moves(2 * block);
  REQUIRE(lu::factorise_panel(alone, block, expected, 1));
  REQUIRE(lu::factorise_panel(together, block, moves, 3));
  CHECK(moves == expected);
  CHECK(std::ranges::equal(alone, together, [](double a, double b) { return std::abs(a - b) < 1e-12; }));
  std::fill_n(singular.begin() + 20 * 5000L, 5000, 0);
  CHECK(!lu::factorise_panel(singular, block, moves, 3));
}

TEST_CASE("slabs follow the devices' speed, as far as there is room") {
  const auto slabs_of = [](const std::vector<lu::DeviceOffer>& devices) {
    lu::Layout layout(128 * 119UL, 128, 1);
    layout.assign(devices);
    std::vector<int> counts(devices.size());
    for (const lu::Slab& slab : layout.slabs) ++counts[slab.device];
    return counts;
  };
  const std::vector<int> by_speed = slabs_of({{4, 0, 1e12, 1e12}, {2, 0, 1e12, 1e12}, {0.1, 0, 1e12, 1e12}});
  CHECK(std::abs(by_speed[0] - 80) <= 3);
  CHECK(by_speed[2] == 0);
  CHECK(slabs_of({{4, 0, 0.5e9, 0.5e9}, {0.1, 0, 1e12, 1e12}})[0] == 27);
  check_says(refusal([&] { slabs_of({{4, 0, 1e9, 1e9}}); }), "needs 1.82 GiB");
}

TEST_CASE("HPL.dat reads the same however it was saved") {
  const auto with = [](const std::string& title, const std::string& sizes, const std::string& end) {
    std::string text = title;
    for (const std::string& row :
         std::vector<std::string>{"HPL.out  output file name (if any)", "8 device out (6=stdout,7=stderr,file)",
                                  "2 # of problems sizes (N)", sizes, "1 # of NBs", "192 NBs", "0 PMAP",
                                  "2 # of process grids (P x Q)", "1 2 Ps", "4 2 Qs", "16.0 threshold"})
      text += row + end;
    return lu::parse_hpl_input(text);
  };
  for (const lu::HplInput& input :
       {with("HPLinpack benchmark input file\nInnovative Computing Laboratory\n", "1000 2000 Ns", "\n"),
        with("\xEF\xBB\xBFtitle\r\n2024 run\r\n\r\nmore\r\n", "\t1000\t2000\t3000\tNs", "\r\n\r\n"),
        with("", "1000, 2000", "\r"), with("# mine\n", "1000 2000#Ns", "\n  # 3 more\n"),
        with("\n\n", "1000;2000;;", "\n")}) {
    CHECK(input.orders == std::vector<std::uint64_t>{1000, 2000});
    CHECK(input.blocks == std::vector<std::uint64_t>{192});
    CHECK(input.output_file == "HPL.out");
    CHECK(input.output_device == 8);
    CHECK(input.threshold == 16);
  }
  check_says(refusal([&] { with("a\nb\n", "1000 Ns", "\n"); }), "line 6: expected 2 numbers");
  check_says(refusal([&] { with("", "10,500 20,500", "\n"); }), "commas");
  check_says(refusal([&] { with("", "10,000 Ns", "\n"); }), "000 is not valid");
  check_says(refusal([&] { with("", "10.000 5", "\n"); }), "10.000 is not valid");
  check_says(refusal([&] { lu::parse_hpl_input("a\nb\nHPL.out\n6\n1\n100\n"); }),
             "ends before the number of block sizes");
}
