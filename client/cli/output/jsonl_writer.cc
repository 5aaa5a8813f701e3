#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <deque>
#include <utility>

#include "client/cli/output/runs.h"
#include "client/cli/output/writer.h"
#include "common/text.h"
#include "viterbi/client/errors.h"

namespace viterbi::cli {
namespace {

constexpr size_t kHeldBytes = 1 << 20;

// The items of a JSON list, each with a comma before it.
class List {
 public:
  explicit List(std::string key) : key_(std::move(key)) {}

  void Add(std::string_view json) { (items_ += ',') += json; }

  template <typename Number>
  void AddNumbers(std::span<const Number> numbers) {
    char buffer[4096];
    char* out = buffer;
    for (const Number number : numbers) {
      *out++ = ',';
      out = std::to_chars(out, out + kNumberBytes, number).ptr;
      if (out + 2 * kNumberBytes > std::end(buffer))
        items_.append(buffer, std::exchange(out, buffer));
    }
    items_.append(buffer, out);
  }

  void AddRows(std::span<const double> table, size_t width) {
    for (; !table.empty(); table = table.subspan(width)) {
      items_ += ',';
      const size_t start = items_.size();
      AddNumbers(table.first(width));
      items_[start] = '[';
      items_ += ']';
    }
  }

  // Writes the items so far, and leaves the list open.
  void Spill(Output& out) {
    std::string_view items = items_;
    if (!open_) out << key_ << ":[";
    if (!open_ && !items.empty()) items.remove_prefix(1);
    out << items;
    items_.clear();
    open_ = true;
  }

  void Close(Output& out) {
    Spill(out);
    out << "]";
    open_ = false;
  }

  void Clear() { items_.clear(); }
  size_t held_bytes() const { return items_.size(); }

 private:
  const std::string key_;
  std::string items_;
  bool open_ = false;
};

// A line per sequence, or per update. A long line's largest list is written as it grows.
class JsonlWriter final : public Writer {
 public:
  explicit JsonlWriter(const WriterSetup& setup)
      : setup_(setup),
        options_(setup.options),
        out_(setup.out),
        run_finder_(setup, options_.mark_missing, [this](const Run& run) { AddRun(run); }) {
    for (const std::string& column : setup.layout.carried)
      carried_.emplace_back(JsonString(column));
    for (size_t state = 0; options_.names && state < setup.names.states.size(); ++state) {
      quoted_names_.push_back(JsonString(setup.names.states[state]));
    }
    for (const auto& [list, wanted] : {std::pair(&states_, !options_.runs),
                                       {&runs_, options_.runs},
                                       {&names_, options_.names},
                                       {&provisional_, options_.provisional},
                                       {&forced_, options_.max_lag >= 0},
                                       {&confidence_, options_.confidence},
                                       {&posteriors_, options_.posteriors},
                                       {&filtered_, options_.filtered},
                                       {&paths_, options_.n_best > 0}}) {
      if (wanted) lists_.push_back(list);
    }
  }

  absl::Status Begin(const Block& block) override {
    opening_ = "{";
    if (setup_.files.size() > 1)
      opening_ += "\"file\":" + JsonString(setup_.files[block.file]) + ",";
    if (setup_.layout.many_sequences)
      opening_ += "\"sequence\":" + JsonString(block.sequence) + ",";
    filtered_steps_ = 0;
    return absl::OkStatus();
  }

  void Write(const Stretch& stretch) override {
    Collect(stretch);
    if (stretch.log_probability || options_.updates) return WriteLine(stretch);
    if (spilling_ == nullptr) {
      List* largest = *std::ranges::max_element(lists_, {}, &List::held_bytes);
      if (largest->held_bytes() < kHeldBytes) return;
      spilling_ = largest;
      out_ << opening_;
    }
    spilling_->Spill(out_);
  }

  void Fail(const absl::Status& status) override {
    if (spilling_ == nullptr) {
      out_ << opening_;
    } else {
      std::exchange(spilling_, nullptr)->Close(out_);
      out_ << ",";
    }
    out_ << "\"error\":" << JsonString(MessageOf(status))
         << ",\"code\":" << JsonString(absl::StatusCodeToString(status.code()));
    if (const v1::Error error = client::ErrorOf(status); error.has_step()) {
      out_ << ",\"step\":" << error.step();
    }
    out_ << "}\n";
    for (List* list : lists_) list->Clear();
    for (List& list : carried_) list.Clear();
    missing_.clear();
    run_finder_.Reset();
  }

 private:
  void Collect(const Stretch& stretch) {
    if (options_.runs) {
      run_finder_.Add(stretch);
    } else {
      states_.AddNumbers(stretch.states);
    }
    if (options_.names) {
      for (const int32_t state : stretch.states) names_.Add(quoted_names_[state]);
    }
    provisional_.AddNumbers(stretch.provisional);
    forced_.AddNumbers(stretch.forced);
    confidence_.AddNumbers(stretch.confidence);
    const size_t width = setup_.names.states.size();
    posteriors_.AddRows(stretch.posteriors, width);
    if (!stretch.filtered.empty()) {
      // A step's row is given once, as soon as it is known.
      const auto fresh = stretch.filtered.subspan((filtered_steps_ - stretch.first_step) * width);
      filtered_.AddRows(fresh, width);
      filtered_steps_ += fresh.size() / width;
    }
    for (const RankedPath& path : stretch.paths) {
      paths_.Add(fmt::format(R"({{"states":[{}],"log_probability":{}}})",
                             fmt::join(path.states, ","), path.log_probability));
    }
    for (size_t cell = 0; cell < stretch.states.size() * carried_.size(); ++cell) {
      carried_[cell % carried_.size()].Add(JsonString(stretch.carried[cell]));
    }
    for (StepRange range : stretch.missing) {
      range = {std::max(range.first_step, stretch.first_step),
               std::min(range.end_step, stretch.end_step())};
      if (range.first_step >= range.end_step) continue;
      if (missing_.empty() || missing_.back().end_step < range.first_step)
        missing_.push_back(range);
      missing_.back().end_step = range.end_step;
    }
  }

  void AddRun(const Run& run) {
    std::string more;
    if (setup_.layout.has_coordinates)
      more += fmt::format(R"(,"start":{},"end":{})", run.start(), run.end());
    if (options_.mark_missing) more += fmt::format(R"(,"missing":{})", run.missing);
    if (options_.confidence) more += fmt::format(R"(,"confidence":{})", run.mean_confidence());
    runs_.Add(fmt::format(R"({{"first_step":{},"end_step":{},"label":{}{}}})", run.first_step,
                          run.end_step, JsonString(setup_.names.labels[run.label]), more));
  }

  void WriteLine(const Stretch& stretch) {
    List* first = spilling_ != nullptr ? spilling_ : lists_[0];
    if (std::exchange(spilling_, nullptr) == nullptr) out_ << opening_;
    if (options_.updates) out_ << "\"first_step\":" << stretch.first_step << ",";
    first->Close(out_);
    for (List* list : lists_) {
      if (list != first) list->Close(out_ << ",");
    }
    for (size_t i = 0; i < carried_.size(); ++i) {
      carried_[i].Close(out_ << (i == 0 ? ",\"columns\":{" : ","));
    }
    if (!carried_.empty()) out_ << "}";
    for (size_t i = 0; i < missing_.size(); ++i) {
      out_ << (i == 0 ? ",\"missing\":[[" : ",[") << missing_[i].first_step << ","
           << missing_[i].end_step << "]";
    }
    if (!missing_.empty()) out_ << "]";
    missing_.clear();
    if (stretch.log_probability) out_ << ",\"log_probability\":" << *stretch.log_probability;
    if (stretch.log_likelihood) out_ << ",\"log_likelihood\":" << *stretch.log_likelihood;
    out_ << "}\n";
  }

  const WriterSetup& setup_;
  const OutputOptions& options_;
  Output& out_;
  RunFinder run_finder_;
  std::vector<std::string> quoted_names_;

  List states_{"\"states\""};
  List runs_{"\"runs\""};
  List names_{"\"names\""};
  List provisional_{"\"provisional\""};
  List forced_{"\"forced\""};
  List confidence_{"\"confidence\""};
  List posteriors_{"\"posteriors\""};
  List filtered_{"\"filtered\""};
  List paths_{"\"paths\""};
  // Those of the above that were asked for.
  std::vector<List*> lists_;
  std::deque<List> carried_;
  std::vector<StepRange> missing_;

  std::string opening_;
  // The list that the line on stdout ends in, if it has begun.
  List* spilling_ = nullptr;
  int64_t filtered_steps_ = 0;
};

}  // namespace

std::unique_ptr<Writer> MakeJsonlWriter(const WriterSetup& setup) {
  return std::make_unique<JsonlWriter>(setup);
}

}  // namespace viterbi::cli
