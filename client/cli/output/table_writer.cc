// TSV and CSV: a row for each step, or for each run.

#include <csv.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "client/cli/output/runs.h"
#include "client/cli/output/writer.h"
#include "common/reading/cells.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

constexpr size_t kShortCopy = 32;

// Users' text as a cell that pandas and spreadsheets read as text. Plain text stays as it is.
std::string Cell(std::string_view text, bool csv) {
  std::string cell = csv ? EscapeControls(text) : EscapeCell(text);
  // A spreadsheet would run it as a formula.
  if (cell.size() > 1 && std::string_view("=+-@\t").find(cell[0]) != cell.npos &&
      !reading::IsNumber(cell))
    cell.insert(0, "'");
  if (!cell.starts_with('"') && !(csv && cell.find_first_of(",;\"\t\n") != cell.npos)) return cell;
  std::string quoted(2 * cell.size() + 2, 0);
  quoted.resize(csv_write(quoted.data(), quoted.size(), cell.data(), cell.size()));
  return quoted;
}

// What tables of steps and of runs share: the header, and the cells that tell whose path a row is
// on. N best paths follow one another.
class PathTableWriter : public Writer {
 public:
  explicit PathTableWriter(const WriterSetup& setup) : setup_(setup), out_(setup.out) {}

  absl::Status Begin(const Block& block) final {
    sequence_ = setup_.files.size() > 1 ? Text(setup_.files[block.file]) + separator_ : "";
    if (setup_.layout.many_sequences) sequence_ += Text(block.sequence) + separator_;
    return absl::OkStatus();
  }

  void Write(const Stretch& stretch) final {
    if (stretch.states.empty() && stretch.provisional.empty() && !stretch.log_probability) return;
    WriteHeader();
    Stretch path = stretch;
    for (size_t rank = 0; rank < std::max<size_t>(stretch.paths.size(), 1); ++rank) {
      prefix_ = sequence_;
      if (!stretch.paths.empty()) {
        path.states = stretch.paths[rank].states;
        path.log_probability = stretch.paths[rank].log_probability;
        prefix_ += fmt::format("{}{}", rank + 1, separator_);
      }
      if (HasScores()) prefix_ += fmt::format("{}{}", path.log_probability.value_or(0), separator_);
      if (setup_.options.log_likelihood) {
        prefix_ += fmt::format("{}{}", path.log_likelihood.value_or(0), separator_);
      }
      WritePath(path);
      path.confidence = {};  // It is the best path's alone.
    }
  }

  absl::Status Finish() final {
    WriteHeader();
    return absl::OkStatus();
  }

 protected:
  virtual void WriteOwnHeader() = 0;
  virtual void WritePath(const Stretch& stretch) = 0;

  std::string Text(std::string_view text) const { return Cell(text, separator_ == ","); }

  void WriteCells(std::span<const std::string> cells) {
    for (const std::string& cell : cells) out_ << separator_ << Text(cell);
  }

  const WriterSetup& setup_;
  Output& out_;
  const std::string separator_ = setup_.options.format == OutputFormat::kCsv ? "," : "\t";
  // The cells that start each row of the current path.
  std::string prefix_;

 private:
  bool HasScores() const { return setup_.options.n_best > 0 || setup_.options.log_likelihood; }

  // Not before there is something to put under it, so that a failure leaves stdout empty.
  void WriteHeader() {
    if (std::exchange(header_written_, true)) return;
    if (setup_.files.size() > 1) out_ << "file" << separator_;
    if (setup_.layout.many_sequences) out_ << "sequence" << separator_;
    if (setup_.options.n_best > 0) out_ << "rank" << separator_;
    if (HasScores()) out_ << "log_probability" << separator_;
    if (setup_.options.log_likelihood) out_ << "log_likelihood" << separator_;
    WriteOwnHeader();
    out_ << "\n";
  }

  std::string sequence_;
  bool header_written_ = false;
};

class StepWriter final : public PathTableWriter {
 public:
  explicit StepWriter(const WriterSetup& setup) : PathTableWriter(setup) {
    const OutputOptions& options = setup.options;
    plain_ = setup.layout.carried.empty() && !options.NeedsStream() && !options.mark_missing &&
             !options.confidence && !options.posteriors && !options.filtered;
    const StateNames& names = setup.names;
    for (size_t state = 0; state < names.states.size(); ++state) {
      std::string cells = separator_ + Text(names.states[state]);
      if (names.has_labels) cells += separator_ + Text(names.labels[names.label_of[state]]);
      cells.reserve(kShortCopy);
      longest_ = std::max(longest_, cells.size());
      state_cells_.push_back(std::move(cells));
    }
  }

 private:
  void WriteOwnHeader() override {
    const OutputOptions& options = setup_.options;
    out_ << "step";
    WriteCells(setup_.layout.carried);
    out_ << separator_ << "state";
    if (setup_.names.has_labels) out_ << separator_ << "label";
    if (options.NeedsStream()) out_ << separator_ << "status";
    if (options.mark_missing) out_ << separator_ << "missing";
    if (options.confidence) out_ << separator_ << "confidence";
    for (const auto& [wanted, title] :
         {std::pair(options.posteriors, "posterior_"), {options.filtered, "filtered_"}}) {
      if (!wanted) continue;
      for (const std::string& state : setup_.names.states)
        out_ << separator_ << Text(title + state);
    }
  }

  void WritePath(const Stretch& stretch) override {
    if (plain_) return WritePlain(stretch);
    const OutputOptions& options = setup_.options;
    const size_t settled = stretch.states.size();
    const size_t carried = setup_.layout.carried.size();
    RangeCursor gaps(stretch.missing);
    for (size_t i = 0; i < settled + stretch.provisional.size(); ++i) {
      const int64_t step = stretch.first_step + i;
      out_ << prefix_ << step;
      WriteCells(stretch.carried.subspan(i * carried, carried));
      out_ << state_cells_[i < settled ? stretch.states[i] : stretch.provisional[i - settled]];
      if (i >= settled) {
        out_ << separator_ << "provisional";
      } else if (options.NeedsStream()) {
        out_ << separator_
             << (std::ranges::binary_search(stretch.forced, step) ? "forced" : "settled");
      }
      if (options.mark_missing) out_ << separator_ << (gaps.Contains(step) ? "1" : "0");
      if (options.confidence) out_ << separator_;
      if (!stretch.confidence.empty()) out_ << stretch.confidence[i];
      for (const std::span<const double> table : {stretch.posteriors, stretch.filtered}) {
        if (table.empty()) continue;
        for (const double p : table.subspan(i * state_cells_.size(), state_cells_.size())) {
          out_ << separator_ << p;
        }
      }
      out_ << "\n";
    }
  }

  // The usual output, and with a small model most of the work. The step is counted up as text, and
  // pieces are copied at a fixed size, which the next piece overwrites.
  void WritePlain(const Stretch& stretch) {
    const auto copy = [](char* out, const std::string& text) {
      if (text.size() <= kShortCopy) {
        std::memcpy(out, text.data(), kShortCopy);
      } else {
        std::ranges::copy(text, out);
      }
      return out + text.size();
    };
    int units = 0;
    const auto set_step = [&](int64_t step) {
      tens_.assign(prefix_).reserve(kShortCopy);
      if (step >= 10) tens_ += std::to_string(step / 10);
      units = static_cast<int>(step % 10);
    };
    set_step(stretch.first_step);
    for (size_t i = 0; i < stretch.states.size(); ++i) {
      char* out = copy(out_.Reserve(tens_.size() + longest_ + 2 * kShortCopy), tens_);
      *out++ = static_cast<char>('0' + units);
      out = copy(out, state_cells_[stretch.states[i]]);
      *out++ = '\n';
      out_.Commit(out);
      if (++units < 10) continue;
      if (tens_.size() > prefix_.size() && tens_.back() != '9') {
        ++tens_.back();
        units = 0;
      } else {
        set_step(stretch.first_step + i + 1);
      }
    }
  }

  bool plain_ = false;
  std::vector<std::string> state_cells_;
  size_t longest_ = 0;
  // The prefix, and the step without its last digit.
  std::string tens_;
};

class RunWriter final : public PathTableWriter {
 public:
  explicit RunWriter(const WriterSetup& setup)
      : PathTableWriter(setup),
        runs_(setup, setup.options.mark_missing, [this](const Run& run) { WriteRun(run); }) {}

  void Fail(const absl::Status&) override { runs_.Reset(); }

 private:
  void WriteOwnHeader() override {
    out_ << "first_step" << separator_ << "end_step";
    WriteCells(setup_.layout.carried);
    out_ << separator_ << "label";
    if (setup_.options.mark_missing) out_ << separator_ << "missing";
    if (setup_.options.confidence) out_ << separator_ << "confidence";
  }

  void WritePath(const Stretch& stretch) override {
    has_confidence_ = !stretch.confidence.empty();
    runs_.Add(stretch);
  }

  void WriteRun(const Run& run) {
    out_ << prefix_ << run.first_step << separator_ << run.end_step;
    WriteCells(run.carried);
    WriteCells({&setup_.names.labels[run.label], 1});
    if (setup_.options.mark_missing) out_ << separator_ << (run.missing ? "1" : "0");
    if (setup_.options.confidence) out_ << separator_;
    if (has_confidence_) out_ << run.mean_confidence();
    out_ << "\n";
  }

  RunFinder runs_;
  bool has_confidence_ = false;
};

}  // namespace

std::unique_ptr<Writer> MakeStepWriter(const WriterSetup& setup) {
  return std::make_unique<StepWriter>(setup);
}

std::unique_ptr<Writer> MakeRunsWriter(const WriterSetup& setup) {
  return std::make_unique<RunWriter>(setup);
}

}  // namespace viterbi::cli
