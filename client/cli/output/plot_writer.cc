#include <fmt/core.h>

#include <algorithm>

#include "client/cli/input/source.h"
#include "client/cli/output/chart.h"
#include "client/cli/output/writer.h"
#include "client/cli/svg.h"

namespace viterbi::cli {
namespace {

// About a pixel each. With the other limits it keeps the file under 1 MB.
constexpr size_t kMaxSlices = 1024;
constexpr size_t kMaxSeries = 8;
constexpr int kMaxNamedValues = 10;
constexpr size_t kMaxMarkedSequences = 40;

// Gathers a Chart in fixed memory: when the slices run out, neighbours are joined.
class PlotWriter final : public Writer {
 public:
  explicit PlotWriter(const WriterSetup& setup)
      : setup_(setup), columns_(setup.layout.columns.size()) {
    best_column_ = scores_ && columns_ > kMaxSeries;
    observed_series_ = best_column_ ? 1 : std::min(columns_, kMaxSeries);
    if (symbol_count_ <= static_cast<int>(kMaxSeries)) share_series_ = symbol_count_;

    const size_t labels = setup.names.labels.size();
    chart_.ramp = labels > Chart::kColors && !setup.names.has_names && !setup.names.has_labels;
    colors_.assign(labels, -1);
    for (size_t label = 0; label < labels; ++label) {
      if (labels <= Chart::kColors) ColorOf(label);
      if (!chart_.ramp) continue;
      colors_[label] = label * Chart::kColors / labels;
      if (colors_[label] == std::ssize(chart_.legend)) {
        const size_t last = ((colors_[label] + 1) * labels - 1) / Chart::kColors;
        chart_.legend.push_back(fmt::format("{}–{}", label, last));
      }
    }
  }

  absl::Status Begin(const Block& block) override {
    if (++sequences_ <= kMaxMarkedSequences) {
      chart_.sequences.emplace_back(chart_.steps, block.sequence);
    } else {
      chart_.sequences.clear();
    }
    return absl::OkStatus();
  }

  void Write(const Stretch& stretch) override {
    RangeCursor gaps(stretch.missing);
    for (size_t i = 0; i < stretch.states.size(); ++i, ++chart_.steps) {
      // `slice_steps` is a power of two.
      if ((chart_.steps & (chart_.slice_steps - 1)) == 0) {
        AddSlice(stretch.carried.empty() ? "" : stretch.carried[i * setup_.layout.carried.size()]);
      }
      Chart::Slice& slice = chart_.slices.back();
      const int32_t state = stretch.states[i];
      const bool gap = gaps.Contains(stretch.first_step + i);
      ++slice.color_steps[gap ? Chart::kGapColor : ColorOf(setup_.names.label_of[state])];

      Chart::Spread* series = slice.spreads.data();
      const auto add = [&](double value) {
        // NaN is missing, and a score this low means impossible.
        if (value > (scores_ ? -1e9 : -1e290) && value < 1e290)
          series->Add({value, value, value, 1});
        ++series;
      };
      const std::span<const double> row = stretch.observations.subspan(i * columns_, columns_);
      for (size_t k = 0; k < observed_series_; ++k) {
        add(best_column_ ? std::ranges::max_element(row) - row.begin() : row[k]);
      }
      for (size_t k = 0; k < share_series_; ++k) add(gap ? NAN : row[0] == k ? 1 : 0);
      add(state);
      if (!stretch.confidence.empty()) add(stretch.confidence[i]);
    }
    log_probability_ += stretch.log_probability.value_or(0);
  }

  absl::Status Finish() override {
    Describe();
    ChoosePanels();
    return SavePlot(setup_.options.plot_file, DrawSvg(chart_));
  }

 private:
  // With more labels than colours, those that come first get one.
  int ColorOf(size_t label) {
    if (colors_[label] < 0) {
      const bool free = chart_.legend.size() < Chart::kColors;
      colors_[label] = free ? static_cast<int>(chart_.legend.size()) : Chart::kOtherColor;
      if (free) chart_.legend.push_back(setup_.names.labels[label]);
    }
    return colors_[label];
  }

  void AddSlice(const std::string& caption) {
    std::vector<Chart::Slice>& slices = chart_.slices;
    if (slices.size() == kMaxSlices) {
      for (size_t i = 0; i < kMaxSlices / 2; ++i) {
        Chart::Slice joined = std::move(slices[2 * i]);
        const Chart::Slice& next = slices[2 * i + 1];
        for (size_t k = 0; k < next.spreads.size(); ++k) joined.spreads[k].Add(next.spreads[k]);
        std::ranges::transform(joined.color_steps, next.color_steps, joined.color_steps.begin(),
                               std::plus());
        slices[i] = std::move(joined);
      }
      slices.resize(kMaxSlices / 2);
      chart_.slice_steps *= 2;
    }
    // The last two series are the state and the confidence.
    slices.push_back(
        {{}, std::vector<Chart::Spread>(observed_series_ + share_series_ + 2), caption});
  }

  void Describe() {
    const std::string input = setup_.files.size() > 1 ? fmt::format("{} files", setup_.files.size())
                                                      : NameOf(setup_.files[0]).stem().string();
    chart_.title = fmt::format("{}, decoded with the {} model", input, setup_.model.info().name());
    if (sequences_ > 1) chart_.subtitle = fmt::format("{} sequences, ", sequences_);
    chart_.subtitle +=
        fmt::format("{} steps, log probability {:.8g}", chart_.steps, log_probability_);
    if (chart_.slice_steps > 1) {
      chart_.subtitle += fmt::format(
          ". Lines show the mean of {} steps, shading their range, backgrounds their commonest "
          "state",
          chart_.slice_steps);
    }
    if (!setup_.layout.carried.empty()) chart_.axis_title = setup_.layout.carried[0];
  }

  void ChoosePanels() {
    using Style = Chart::Style;
    std::vector<std::string> symbols;
    for (int i = 0; i < symbol_count_ && symbol_count_ <= kMaxNamedValues; ++i) {
      const auto& names = group_.symbols();
      symbols.push_back(names.empty() ? std::to_string(i) : names[i]);
    }
    std::vector<Chart::Panel>& panels = chart_.panels;
    if (share_series_ > 0 && chart_.slice_steps > 1) {
      for (size_t k = 0; k < share_series_; ++k) {
        panels.push_back({"share of " + symbols[k], observed_series_ + k, Style::kShare});
      }
    } else if (symbol_count_ > 0) {
      panels.push_back({symbols.empty() ? "symbol index" : "symbol", 0, Style::kDots, symbols});
    } else if (best_column_) {
      panels.push_back({"state with the highest score", 0, Style::kDots});
    } else {
      for (size_t k = 0; k < observed_series_; ++k) {
        const std::string& name = setup_.layout.columns[k];
        // The range of many bits says nothing.
        const bool bits = group_.kind() == v1::ColumnGroup::KIND_BIT;
        panels.push_back(
            {name.empty() ? "observation" : name, k, bits ? Style::kShare : Style::kLine});
      }
      if (columns_ > kMaxSeries) {
        panels.back().title +=
            fmt::format(" ({} more columns are not shown)", columns_ - kMaxSeries);
      }
    }
    const size_t state_series = observed_series_ + share_series_;
    if (colors_.size() > Chart::kColors)
      panels.push_back({"decoded state", state_series, Style::kLine});
    if (setup_.options.confidence) {
      panels.push_back({"confidence", state_series + 1, Style::kProbability});
    }
  }

  const WriterSetup& setup_;
  const size_t columns_;
  // Columns of several kinds are all drawn as numbers.
  const v1::ColumnGroup& group_ = setup_.model.schema().columns_size() == 1
                                      ? setup_.model.schema().columns(0)
                                      : v1::ColumnGroup::default_instance();
  const int symbol_count_ = group_.symbol_count();
  const bool scores_ = group_.kind() == v1::ColumnGroup::KIND_SCORE;
  // A wide table of scores is shown by where each row peaks.
  bool best_column_ = false;
  size_t observed_series_ = 0;
  // One for each symbol of a small alphabet.
  size_t share_series_ = 0;
  // By label; -1 until it is first needed.
  std::vector<int> colors_;
  Chart chart_;
  size_t sequences_ = 0;
  double log_probability_ = 0;
};

}  // namespace

std::unique_ptr<Writer> MakePlotWriter(const WriterSetup& setup) {
  return std::make_unique<PlotWriter>(setup);
}

}  // namespace viterbi::cli
