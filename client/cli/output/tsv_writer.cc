#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "client/cli/output/runs.h"
#include "client/cli/output/writer.h"
#include "client/cli/text.h"

namespace viterbi::cli {
namespace {

constexpr size_t kShortCopy = 32;

// What tables of steps and of runs share: the header, and the cells that tell whose path a row is
// on. N best paths follow one another.
class PathTableWriter : public Writer {
 public:
  explicit PathTableWriter(const WriterSetup& setup) : setup_(setup), out_(setup.out) {}

  absl::Status Begin(const std::string& sequence) final {
    if (setup_.layout.many_sequences) sequence_ = EscapeCell(sequence) + '\t';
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
        prefix_ += fmt::format("{}\t", rank + 1);
      }
      if (HasScores()) prefix_ += fmt::format("{}\t", path.log_probability.value_or(0));
      if (setup_.options.log_likelihood) {
        prefix_ += fmt::format("{}\t", path.log_likelihood.value_or(0));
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

  void WriteCells(std::span<const std::string> cells) {
    for (const std::string& cell : cells) out_ << "\t" << EscapeCell(cell);
  }

  const WriterSetup& setup_;
  Stdout& out_;
  // The cells that start each row of the current path.
  std::string prefix_;

 private:
  bool HasScores() const { return setup_.options.n_best > 0 || setup_.options.log_likelihood; }

  // Not before there is something to put under it, so that a failure leaves stdout empty.
  void WriteHeader() {
    if (std::exchange(header_written_, true)) return;
    if (setup_.layout.many_sequences) out_ << "sequence\t";
    if (setup_.options.n_best > 0) out_ << "rank\t";
    if (HasScores()) out_ << "log_probability\t";
    if (setup_.options.log_likelihood) out_ << "log_likelihood\t";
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
      std::string cells = '\t' + EscapeCell(names.states[state]);
      if (names.has_labels) cells += '\t' + EscapeCell(names.labels[names.label_of[state]]);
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
    out_ << (setup_.names.has_labels ? "\tstate\tlabel" : "\tstate");
    if (options.NeedsStream()) out_ << "\tstatus";
    if (options.mark_missing) out_ << "\tmissing";
    if (options.confidence) out_ << "\tconfidence";
    for (const auto& [wanted, title] :
         {std::pair(options.posteriors, "\tposterior_"), {options.filtered, "\tfiltered_"}}) {
      if (!wanted) continue;
      for (const std::string& state : setup_.names.states) out_ << title << EscapeCell(state);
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
        out_ << "\tprovisional";
      } else if (options.NeedsStream()) {
        out_ << (std::ranges::binary_search(stretch.forced, step) ? "\tforced" : "\tsettled");
      }
      if (options.mark_missing) out_ << (gaps.Contains(step) ? "\t1" : "\t0");
      if (options.confidence) out_ << "\t";
      if (!stretch.confidence.empty()) out_ << stretch.confidence[i];
      for (const std::span<const double> table : {stretch.posteriors, stretch.filtered}) {
        if (table.empty()) continue;
        for (const double p : table.subspan(i * state_cells_.size(), state_cells_.size())) {
          out_ << "\t" << p;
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
    out_ << "first_step\tend_step";
    WriteCells(setup_.layout.carried);
    out_ << "\tlabel";
    if (setup_.options.mark_missing) out_ << "\tmissing";
    if (setup_.options.confidence) out_ << "\tconfidence";
  }

  void WritePath(const Stretch& stretch) override {
    has_confidence_ = !stretch.confidence.empty();
    runs_.Add(stretch);
  }

  void WriteRun(const Run& run) {
    out_ << prefix_ << run.first_step << "\t" << run.end_step;
    WriteCells(run.carried);
    WriteCells({&setup_.names.labels[run.label], 1});
    if (setup_.options.mark_missing) out_ << (run.missing ? "\t1" : "\t0");
    if (setup_.options.confidence) out_ << "\t";
    if (has_confidence_) out_ << run.mean_confidence();
    out_ << "\n";
  }

  RunFinder runs_;
  bool has_confidence_ = false;
};

}  // namespace

std::unique_ptr<Writer> MakeTsvWriter(const WriterSetup& setup) {
  return std::make_unique<StepWriter>(setup);
}

std::unique_ptr<Writer> MakeRunsWriter(const WriterSetup& setup) {
  return std::make_unique<RunWriter>(setup);
}

}  // namespace viterbi::cli
