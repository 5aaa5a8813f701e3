#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace viterbi::cli {

enum class OutputFormat { kAuto, kTsv, kCsv, kJsonl, kBed, kBedGraph, kGff3 };

// What to ask the server for, and how to write it. decode/flags.h explains each field.
struct OutputOptions {
  OutputFormat format = OutputFormat::kAuto;
  std::string file;
  bool runs = false;
  bool names = false;
  bool updates = false;
  bool mark_missing = false;
  std::string plot_file;

  int32_t n_best = 0;
  bool confidence = false;
  bool posteriors = false;
  bool filtered = false;
  bool log_likelihood = false;
  bool provisional = false;
  // Negative for none.
  int64_t max_lag = -1;

  int64_t bin_size = 1;
  int64_t offset = 0;
  std::string chrom;
  std::vector<std::string> labels;

  bool IsIntervals() const { return format >= OutputFormat::kBed; }
  bool NeedsWholeSequence() const {
    return n_best > 0 || confidence || posteriors || log_likelihood;
  }
  bool NeedsStream() const { return provisional || max_lag >= 0; }
};

}  // namespace viterbi::cli
