#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cli/load/measurement.h"
#include "client/cli/load/options.h"
#include "client/cli/load/sweep.h"
#include "viterbi/v1/model_service.pb.h"

namespace viterbi::cli::load {

// A finished test.
struct Report {
  v1::ModelInfo model;
  Rpc rpc = Rpc::kDecode;
  // One, or those of a sweep.
  std::vector<Measurement> runs;
  // Set for a sweep.
  std::optional<Saturation> saturation;

  // The run that the figures and the bounds are about.
  const Measurement& headline() const { return runs[saturation ? saturation->run : 0]; }
};

// Such as "Decode on weather@3".
std::string Title(const Report& report);
// Such as "8 in flight" or "500/s offered".
std::string Describe(const Level& level, Rpc rpc);
// With thousands separators from 100 up, else with three significant digits.
std::string Figure(double value);

std::string ProgressLine(const Measurement& so_far, Rpc rpc);
std::string TextReport(const Report& report);
std::string JsonReport(const Report& report);

}  // namespace viterbi::cli::load
