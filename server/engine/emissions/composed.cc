#include "server/engine/emissions/composed.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "server/engine/numeric/aligned.h"

namespace viterbi::engine {
namespace {

class Tied : public Emitter {
 public:
  Tied(std::unique_ptr<const Emitter> rows, std::vector<int32_t> row_of_state)
      : Emitter(static_cast<int>(row_of_state.size()), rows->columns(), rows->domain(0)),
        rows_(std::move(rows)),
        row_of_state_(std::move(row_of_state)) {
    set_domains({rows_->domains().begin(), rows_->domains().end()});
    row_of_state_.resize(Padded(states()));
  }

  bool IsMissing(const double* values) const override { return rows_->IsMissing(values); }
  bool EveryStateCanEmit(const double* values) const override {
    return rows_->EveryStateCanEmit(values);
  }
  Drawer DrawerOf(int state) const override { return rows_->DrawerOf(row_of_state_[state]); }

  size_t bytes() const override {
    return sizeof(*this) + rows_->bytes() + BytesOf(row_of_state_) + domains().size_bytes();
  }
  double step_nanos() const override { return rows_->step_nanos() + 0.3 * states(); }
  // The rows' scores, and then their own scratch.
  size_t scratch_doubles(int steps, bool any_missing) const override {
    return RowScores(steps) + rows_->scratch_doubles(steps, any_missing);
  }

  void ScoreRows(const EmissionBlock& block) const override {
    rows_->ScoreRows(IntoScratch(block, block.count));
    double* to = block.scores;
    for (int step = 0; step < block.count; ++step) {
      const double* from = block.scratch + RowScores(step);
      for (const int32_t row : row_of_state_) *to++ = from[row];
    }
  }

  void ScoreGroups(const EmissionBlock& block) const override {
    rows_->ScoreGroups(IntoScratch(block, block.count * kGroup));
    double* to = block.scores;
    for (size_t group = 0; group < static_cast<size_t>(block.count); ++group) {
      const double* from = block.scratch + group * rows_->states() * kGroup;
      for (int state = 0; state < states(); ++state, to += kGroup) {
        std::memcpy(to, from + row_of_state_[state] * size_t{kGroup}, kGroup * sizeof(double));
      }
    }
  }

 private:
  size_t RowScores(size_t steps) const { return steps * Padded(rows_->states()); }
  EmissionBlock IntoScratch(EmissionBlock block, int steps) const {
    block.scores = block.scratch;
    block.scratch += RowScores(steps);
    return block;
  }

  std::unique_ptr<const Emitter> rows_;
  // Padded with row 0.
  std::vector<int32_t> row_of_state_;
};

// Each part's scores lie on the grid, so their sum is exact and does too.
class Product : public Emitter {
 public:
  Product(std::vector<EmitterPart> parts, int columns)
      : Emitter(parts[0].emitter->states(), columns, parts[0].emitter->domain(0)),
        parts_(std::move(parts)) {
    std::vector<Domain> by_column(columns, domain(0));
    for (const auto& [emitter, places] : parts_) {
      for (int i = 0; i < emitter->columns(); ++i) by_column[places[i]] = emitter->domain(i);
      widest_ = std::max(widest_, places.size());
      bytes_ += sizeof(EmitterPart) + emitter->bytes() + BytesOf(places);
      step_nanos_ += emitter->step_nanos() + 0.2 * states() + 0.5 * emitter->columns();
    }
    set_domains(std::move(by_column));
  }

  bool IsMissing(const double* values) const override {
    return InEveryPart(&Emitter::IsMissing, values);
  }
  bool EveryStateCanEmit(const double* values) const override {
    return InEveryPart(&Emitter::EveryStateCanEmit, values);
  }

  Drawer DrawerOf(int state) const override {
    std::vector<Drawer> drawers;
    drawers.reserve(parts_.size());
    for (const EmitterPart& part : parts_) drawers.push_back(part.emitter->DrawerOf(state));
    return [this, drawers = std::move(drawers), own = std::vector<double>(widest_)](
               Random& random, double* values) mutable {
      for (size_t part = 0; part < parts_.size(); ++part) {
        drawers[part](random, own.data());
        const double* drawn = own.data();
        for (const int32_t column : parts_[part].columns) values[column] = *drawn++;
      }
    };
  }

  size_t bytes() const override { return sizeof(*this) + bytes_ + domains().size_bytes(); }
  double step_nanos() const override { return step_nanos_; }
  // One part's values, its scores and its own scratch.
  size_t scratch_doubles(int steps, bool any_missing) const override {
    size_t most = 0;
    for (const EmitterPart& part : parts_) {
      most = std::max(most, part.emitter->scratch_doubles(steps, any_missing));
    }
    return PartValues(steps) + PartScores(steps) + most;
  }

  void ScoreRows(const EmissionBlock& block) const override {
    Score<1>(&Emitter::ScoreRows, block, Padded(states()));
  }
  void ScoreGroups(const EmissionBlock& block) const override {
    Score<kGroup>(&Emitter::ScoreGroups, block, states() * kGroup);
  }

 private:
  // With room for the group of zeros that follows, and rounded up so that the rest stays aligned.
  size_t PartValues(size_t steps) const { return (steps * widest_ / kGroup + 2) * kGroup; }
  size_t PartScores(size_t steps) const { return steps * Padded(states()); }

  // Copies a part's columns out of values[count][column][kWidth]. Returns the end of the copy.
  template <int kWidth>
  double* Gather(const EmitterPart& part, const double* values, int count, double* to) const {
    for (int i = 0; i < count; ++i, values += columns() * size_t{kWidth}) {
      for (const size_t column : part.columns) {
        std::memcpy(to, values + column * kWidth, kWidth * sizeof(double));
        to += kWidth;
      }
    }
    return to;
  }

  bool InEveryPart(bool (Emitter::*holds)(const double*) const, const double* values) const {
    std::vector<double> own(widest_);
    return std::ranges::all_of(parts_, [&](const EmitterPart& part) {
      Gather<1>(part, values, 1, own.data());
      return (*part.emitter.*holds)(own.data());
    });
  }

  // Each of the block's entries has kWidth steps, and `scores_each` scores: some whole groups.
  template <int kWidth>
  void Score(void (Emitter::*score)(const EmissionBlock&) const, const EmissionBlock& block,
             size_t scores_each) const {
    const size_t steps = block.count * kWidth;
    double* values = block.scratch;
    double* scores = values + PartValues(steps);
    for (const EmitterPart& part : parts_) {
      std::fill_n(Gather<kWidth>(part, block.values, block.count, values), kGroup, 0);
      const bool first = &part == &parts_.front();
      (*part.emitter.*score)({values, block.count, block.any_missing, scores + PartScores(steps),
                              first ? block.scores : scores});
      if (first) continue;
      for (size_t i = 0; i < block.count * scores_each; ++i) block.scores[i] += scores[i];
    }
  }

  std::vector<EmitterPart> parts_;
  // The most columns of a part.
  size_t widest_ = 0;
  size_t bytes_ = 0;
  double step_nanos_ = 0;
};

}  // namespace

std::unique_ptr<const Emitter> MakeTied(std::unique_ptr<const Emitter> rows,
                                        std::vector<int32_t> row_of_state) {
  return std::make_unique<Tied>(std::move(rows), std::move(row_of_state));
}

std::unique_ptr<const Emitter> MakeProduct(std::vector<EmitterPart> parts) {
  int columns = 0;
  for (const EmitterPart& part : parts) columns += part.emitter->columns();
  return std::make_unique<Product>(std::move(parts), columns);
}

}  // namespace viterbi::engine
