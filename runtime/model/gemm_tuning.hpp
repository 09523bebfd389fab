#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <vector>

#include "model/fields.hpp"

namespace clsel {

/// The parameters of CLBlast's kernel Xgemm that clsel tunes.
inline constexpr std::array gemm_parameter_names{"KWG", "KWI", "MDIMA", "MDIMC", "MWG",  "NDIMB", "NDIMC",
                                                 "NWG", "SA",  "SB",    "STRM",  "STRN", "VWM",   "VWN"};
/// A value for each of them. None stands for what CLBlast chooses itself.
using GemmParameters = std::vector<std::uint64_t>;

struct GemmTuning {
  GemmParameters parameters;
  double gflops = 0;  ///< 0 if the device has not been tuned.
  double untuned_gflops = 0;
  CLSEL_FIELDS(parameters, gflops, untuned_gflops)
};

struct GemmTunings {
  GemmTuning sgemm;
  GemmTuning dgemm;
  CLSEL_FIELDS(sgemm, dgemm)
};

/// Whether CLBlast's kernel is right with them.
bool is_valid(const GemmParameters& parameters);

/// Looks for fast parameters: first CLBlast's own, then a few that suit the kind of device, and then neighbours of the
/// best so far.
class GemmSearch {
 public:
  GemmSearch(bool for_cpu, bool fp64, const GemmParameters& earlier = {});

  /// Nothing once the best has no new neighbours.
  std::optional<GemmParameters> next();
  /// 0 for parameters that did not work.
  void record(const GemmParameters& parameters, double gflops) { rates_[parameters] = gflops; }
  GemmTuning best() const;

 private:
  std::vector<GemmParameters> starts_;
  std::map<GemmParameters, double> rates_;
  std::minstd_rand random_;
};

}  // namespace clsel
