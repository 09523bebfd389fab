#include <cmath>
#include <cstring>
#include <fstream>
#include <numbers>
#include <numeric>
#include <random>

#include "common/application.hpp"
#include "files/io.hpp"
#include "tpacf/pairs.hpp"

namespace {

using namespace tpacf;

constexpr double turn = 2 * std::numbers::pi;
constexpr double degree = turn / 360;

struct Bins {
  double least_degrees = 0.01;
  double most_degrees = 10;
  std::uint64_t count = 15;
  bool linear = false;
};

std::vector<double> edges_of(const Bins& bins) {
  if (bins.count > most_bins) files::refuse("--bins is at most {}", most_bins);
  if (bins.least_degrees >= bins.most_degrees || bins.most_degrees > 180)
    files::refuse("--min-angle must be below --max-angle, and that at most 180");
  if (bins.least_degrees == 0 && !bins.linear) files::refuse("bins that start at 0 need --linear");
  std::vector<double> edges;
  for (std::uint64_t i = 0; i <= bins.count; ++i) {
    const double part = static_cast<double>(i) / static_cast<double>(bins.count);
    edges.push_back(degree * (bins.linear
                                  ? std::lerp(bins.least_degrees, bins.most_degrees, part)
                                  : bins.least_degrees * std::pow(bins.most_degrees / bins.least_degrees, part)));
  }
  return edges;
}

Catalogue load(const std::string& path, const CatalogueFormat& format) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path))
    files::refuse("cannot read {}: {}", path, std::strerror(file ? EISDIR : errno));
  Catalogue catalogue = read_catalogue(file, path, format);
  if (catalogue.size() < 2) files::refuse("{} has only one position", path);
  return catalogue;
}

Catalogue load_random(const std::string& path, const CatalogueFormat& own, const CatalogueFormat& of_data) {
  const bool borrows = own.columns.empty() && own.units.empty();
  try {
    return load(path, borrows ? CatalogueFormat{of_data.columns, of_data.units, true} : own);
  } catch (const clsel::Failure& failure) {
    if (std::string_view(failure.what()).find(" --") == std::string_view::npos) throw;
    files::refuse("{}\nfor RANDOM alone, the options are --random-columns and --random-units", failure.what());
  }
}

// Even over the smallest box of right ascension and declination that holds the data, which may straddle 0 hours.
Catalogue scatter_like(const Catalogue& data) {
  std::vector<double> ascensions;
  for (const Direction direction : data) ascensions.push_back(std::fmod(direction.right_ascension + 2 * turn, turn));
  std::ranges::sort(ascensions);
  double start = ascensions.front();
  double width = ascensions.back() - start;
  for (std::size_t i = 1; i < ascensions.size(); ++i) {
    if (const double around = turn - (ascensions[i] - ascensions[i - 1]); around < width)
      std::tie(start, width) = std::pair(ascensions[i], around);
  }
  const auto [south, north] = std::ranges::minmax(data, {}, &Direction::declination);
  std::mt19937_64 random(1);
  const auto uniform = [&] { return std::ldexp(static_cast<double>(random() >> 11U), -53); };
  Catalogue scattered(data.size());
  for (Direction& direction : scattered) {
    direction = {start + width * uniform(),
                 std::asin(std::lerp(std::sin(south.declination), std::sin(north.declination), uniform()))};
  }
  return scattered;
}

// The estimator of Landy and Szalay, on counts as parts of all their pairs.
std::string table_of(const std::vector<double>& edges, const std::array<Counts, 3>& counts, double data,
                     double random) {
  std::string table = "theta_min_deg,theta_max_deg,dd,dr,rr,w\n";
  for (std::size_t bin = 0; bin + 1 < edges.size(); ++bin) {
    const double dd = static_cast<double>(counts[0][bin]) / (data * (data - 1) / 2);
    const double dr = static_cast<double>(counts[1][bin]) / (data * random);
    const double rr = static_cast<double>(counts[2][bin]) / (random * (random - 1) / 2);
    table +=
        fmt::format("{:.9g},{:.9g},{},{},{},{:.6g}\n", edges[bin] / degree, edges[bin + 1] / degree, counts[0][bin],
                    counts[1][bin], counts[2][bin], rr > 0 ? (dd - 2 * dr + rr) / rr : std::nan(""));
  }
  return table;
}

}  // namespace

int main(int argc, char** argv) {
  common::Application app(
      "clsel-tpacf DATA [RANDOM] [options]",
      "Prints the two-point angular correlation of a catalogue of right ascensions and declinations as CSV.");
  std::string data_path;
  std::string random_path;
  std::string output;
  Bins bins;
  CatalogueFormat format;
  CatalogueFormat random_format;
  app.command_line.operand("DATA", data_path, true);
  app.command_line.operand("RANDOM", random_path, false);
  app.command_line.option("min-angle", bins.least_degrees, "DEGREES", "where the first bin starts (0.01)");
  app.command_line.option("max-angle", bins.most_degrees, "DEGREES", "where the last bin ends (10)");
  app.command_line.option("bins", bins.count, "N", "(15)");
  app.command_line.flag("linear", bins.linear, "make the bins equally wide, not logarithmic");
  app.command_line.option("columns", format.columns, "RA,DEC", "their titles, or their numbers from 1");
  app.command_line.option("units", format.units, "NAME",
                          "deg, rad, arcmin, arcsec, or hours for RA with degrees for DEC");
  app.command_line.option("random-columns", random_format.columns, "RA,DEC", "if RANDOM differs from DATA");
  app.command_line.option("random-units", random_format.units, "NAME", "the same");
  app.command_line.option("output,o", output, "FILE", "instead of standard output");
  return app.run(argc, argv, [&](clsel::Runtime& runtime) {
    const std::vector<double> edges = edges_of(bins);
    if (!output.empty()) files::check_writable(output);
    const Catalogue data = load(data_path, format);
    if (random_path.empty())
      fmt::print(stderr, "without RANDOM, the survey is taken to fill the box around its positions\n");
    const Catalogue random = random_path.empty() ? scatter_like(data) : load_random(random_path, random_format, format);

    PairCounter counter(runtime, edges);
    const std::array counts{counter.count(data, data), counter.count(data, random), counter.count(random, random)};
    if (app.check) {
      const bool agrees = counter.host_agrees(data, data, counts[0]) && counter.host_agrees(data, random, counts[1]) &&
                          counter.host_agrees(random, random, counts[2]);
      common::Application::conclude_check(agrees,
                                          agrees ? "the host counts the same pairs" : "the host counts other pairs");
    }
    const std::string table =
        table_of(edges, counts, static_cast<double>(data.size()), static_cast<double>(random.size()));
    output.empty() ? fmt::print("{}", table) : files::write_text(output, table);
  });
}
