#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "client/cli/output/runs.h"
#include "client/cli/output/writer.h"
#include "client/cli/text.h"

namespace viterbi::cli {
namespace {

// Many BED readers split at spaces too.
std::string BedName(std::string_view text) {
  std::string name = text.empty() ? "." : EscapeCell(text);
  std::ranges::replace(name, ' ', '_');
  return name;
}

class BedWriter final : public Writer {
 public:
  explicit BedWriter(const WriterSetup& setup)
      : setup_(setup),
        runs_(setup, /*split_at_gaps=*/true, [this](const Run& run) { WriteRun(run); }) {
    const std::vector<std::string>& wanted = setup.options.labels;
    for (const std::string& label : setup.names.labels) {
      labels_.push_back(wanted.empty() || std::ranges::count(wanted, label) > 0 ? BedName(label)
                                                                                : "");
    }
  }

  absl::Status Begin(const std::string& sequence) override {
    const Layout& layout = setup_.layout;
    if (!setup_.options.chrom.empty()) {
      if (!chrom_.empty()) {
        return absl::InvalidArgumentError("--chrom names one sequence, but the file holds more");
      }
      chrom_ = BedName(setup_.options.chrom);
    } else if (layout.many_sequences) {
      chrom_ = BedName(sequence);
    } else {
      chrom_ = BedName(layout.title.empty() ? setup_.input_name : layout.title);
    }
    return absl::OkStatus();
  }

  void Write(const Stretch& stretch) override { runs_.Add(stretch); }
  void Fail(const absl::Status&) override { runs_.Reset(); }

 private:
  void WriteRun(const Run& run) {
    // Across a gap the path is the model's guess alone.
    if (run.missing || labels_[run.label].empty()) return;
    const OutputOptions& options = setup_.options;
    setup_.out << chrom_ << "\t" << options.offset + run.first_step * options.bin_size << "\t"
               << options.offset + run.end_step * options.bin_size << "\t" << labels_[run.label];
    if (options.confidence) setup_.out << "\t" << std::lround(1000 * run.mean_confidence());
    setup_.out << "\n";
  }

  const WriterSetup& setup_;
  RunFinder runs_;
  // Empty for those that are left out.
  std::vector<std::string> labels_;
  std::string chrom_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Writer>> MakeBedWriter(const WriterSetup& setup) {
  for (const std::string& label : setup.options.labels) {
    if (std::ranges::count(setup.names.labels, label) == 0) {
      return absl::InvalidArgumentError(fmt::format("--labels: {} is not among the model's ({})",
                                                    Quoted(label), QuotedList(setup.names.labels)));
    }
  }
  return std::make_unique<BedWriter>(setup);
}

}  // namespace viterbi::cli
