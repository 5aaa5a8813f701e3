// BED, bedGraph and GFF3: a line for each run of one label, at its place on a chromosome.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/cli/output/runs.h"
#include "client/cli/output/writer.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

std::string Field(std::string_view text, OutputFormat format) {
  if (text.empty()) return ".";
  if (format != OutputFormat::kGff3) {
    std::string name = EscapeCell(text);
    // Many BED readers split at spaces too.
    std::ranges::replace(name, ' ', '_');
    return name;
  }
  std::string name;
  for (const char c : text) {
    const bool plain =
        absl::ascii_isalnum(c) || std::string_view(".:^*$@!+_?-|").find(c) != name.npos;
    name += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<uint8_t>(c));
  }
  return name;
}

class IntervalWriter final : public Writer {
 public:
  explicit IntervalWriter(const WriterSetup& setup)
      : setup_(setup),
        options_(setup.options),
        runs_(setup, /*split_at_gaps=*/true, [this](const Run& run) { WriteRun(run); }) {
    for (const std::string& label : setup.names.labels) {
      const bool wanted = options_.labels.empty() || std::ranges::count(options_.labels, label) > 0;
      labels_.push_back(wanted ? Field(label, options_.format) : "");
    }
  }

  absl::Status Begin(const Block& block) override {
    if (!options_.chrom.empty() && !chrom_.empty()) {
      return absl::InvalidArgumentError("--chrom names one sequence, but the input holds more");
    }
    chrom_ = Field(options_.chrom.empty() ? block.sequence : options_.chrom, options_.format);
    return absl::OkStatus();
  }

  void Write(const Stretch& stretch) override {
    WriteHeader();
    runs_.Add(stretch);
  }
  void Fail(const absl::Status&) override { runs_.Reset(); }
  absl::Status Finish() override {
    WriteHeader();
    return absl::OkStatus();
  }

 private:
  void WriteHeader() {
    if (options_.format == OutputFormat::kGff3 && !std::exchange(header_written_, true))
      setup_.out << "##gff-version 3\n";
  }

  void WriteRun(const Run& run) {
    // Across a gap the path is the model's guess alone.
    if (run.missing || labels_[run.label].empty()) return;
    const bool placed = setup_.layout.has_coordinates;
    const int64_t start =
        options_.offset + (placed ? run.start() : run.first_step * options_.bin_size);
    const int64_t end = options_.offset + (placed ? run.end() : run.end_step * options_.bin_size);
    Output& out = setup_.out << chrom_;
    if (options_.format == OutputFormat::kGff3) {
      // GFF3 counts from 1, and includes the end.
      out << "\tviterbi\tregion\t" << start + 1 << "\t" << end << "\t";
      (options_.confidence ? out << run.mean_confidence() : out << ".")
          << "\t.\t.\tName=" << labels_[run.label];
    } else if (options_.format == OutputFormat::kBedGraph) {
      out << "\t" << start << "\t" << end << "\t";
      options_.confidence ? out << run.mean_confidence() : out << run.label;
    } else {
      out << "\t" << start << "\t" << end << "\t" << labels_[run.label];
      if (options_.confidence) out << "\t" << std::lround(1000 * run.mean_confidence());
    }
    out << "\n";
  }

  const WriterSetup& setup_;
  const OutputOptions& options_;
  RunFinder runs_;
  // Empty for those that are left out.
  std::vector<std::string> labels_;
  std::string chrom_;
  bool header_written_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Writer>> MakeIntervalWriter(const WriterSetup& setup) {
  if (setup.layout.has_coordinates && setup.options.bin_size != 1) {
    return absl::InvalidArgumentError("the input has its own coordinates; leave --bin-size out");
  }
  for (const std::string& label : setup.options.labels) {
    if (std::ranges::count(setup.names.labels, label) == 0) {
      return absl::InvalidArgumentError(fmt::format("--labels: {} is not among the model's ({})",
                                                    Quoted(label), QuotedList(setup.names.labels)));
    }
  }
  return std::make_unique<IntervalWriter>(setup);
}

}  // namespace viterbi::cli
