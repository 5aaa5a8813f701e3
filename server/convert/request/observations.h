#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/memory.h"
#include "server/convert/model/model.h"
#include "server/engine/input/observations.h"
#include "viterbi/v1/decode_service.pb.h"

namespace viterbi::convert {

// Turns Observations into the engine's view, in short pieces of work. An array is copied only if it
// holds names; tokens and text become symbol indices of the narrowest type. Checks shapes and
// names, and leaves values to the engine. Reusing one reader makes short input cost no allocation.
// Use from one thread at a time. Failures are INVALID_ARGUMENT (BAD_OBSERVATION) or the meter's
// refusal.
class ObservationReader {
 public:
  // `model` and `meter` must outlive the reader; a null meter means no limit.
  explicit ObservationReader(const CompiledModel& model, MemoryMeter* meter = nullptr)
      : model_(model), meter_(meter), memory_(meter) {}

  // Drops the previous input. Its cost does not depend on the number of steps. `observations` must
  // stay while `view` is in use. Errors count steps from `first_step`.
  absl::Status Start(const v1::Observations& observations, int64_t first_step = 0);

  // For sequences laid end to end. An unknown token then fails only its sequence: see `failures`.
  // Advance checks that the lengths are not negative and sum to the steps.
  absl::Status StartJoined(const v1::JoinedSequences& joined);

  // Works for about 100 µs at most. True once `view` is whole, which for an array is at once.
  absl::StatusOr<bool> Advance();

  // Valid until the next Start.
  const engine::ObservationView& view() const { return view_; }
  // By the index of the joined sequence, with steps counted from its start. Do not decode these.
  const std::map<int64_t, absl::Status>& failures() const { return failures_; }

 private:
  absl::Status StartNames(const v1::Observations& observations);
  absl::Status StartColumns(const v1::Observations& observations);
  // Makes room for `count` steps of `view_`.
  absl::Status StartIndices(const v1::Observations& observations, size_t count);
  absl::StatusOr<bool> SumLengths();
  template <typename Index>
  absl::Status ReadTokens();
  template <typename Index>
  absl::Status ReadText();
  absl::Status ReadColumns();
  absl::Status RefuseToken(const Vocabulary& symbols, std::string_view token, int64_t step);
  absl::Status Refuse(const std::string& cause, int64_t step);

  const CompiledModel& model_;
  MemoryMeter* meter_;
  Reservation memory_;
  const v1::Observations* message_ = nullptr;
  engine::ObservationView view_;
  std::vector<int32_t> column_map_;
  int64_t first_step_ = 0;

  // Names: the input, how many tokens, bytes or numbers it has, and how many are read.
  const v1::Observations* names_ = nullptr;
  size_t name_count_ = 0;
  size_t names_read_ = 0;
  std::unique_ptr<std::byte[]> indices_;
  size_t index_bytes_ = 0;

  // An array with names in it: as it came, and for each of the model's columns how they are given.
  struct Column {
    bool numbers_are_names = false;
    const v1::TokenColumn* tokens = nullptr;
  };
  engine::ObservationView numbers_;
  std::vector<Column> columns_;

  struct JoinedProgress {
    const v1::JoinedSequences* message = nullptr;
    int lengths_summed = 0;
    int64_t length_sum = 0;
    // Where the search for a refused token's sequence goes on.
    int sequence = 0;
    int64_t sequence_start = 0;
  };
  JoinedProgress joined_;
  std::map<int64_t, absl::Status> failures_;
};

// The tokens, bytes of text or array elements in `observations`: a bound on its steps that costs
// nothing and checks nothing.
int64_t ElementCount(const v1::Observations& observations);

}  // namespace viterbi::convert
