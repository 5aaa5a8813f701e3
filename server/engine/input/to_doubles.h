#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "server/engine/emissions/emitter.h"
#include "server/engine/input/observations.h"
#include "server/engine/numeric/aligned.h"

// Turns observations of any element type into doubles in the model's column order, with NaN for
// what is missing. `columns` is the model's count.

namespace viterbi::engine {

// values[step][column], for all of `view`.
void LoadRows(const ObservationView& view, int columns, double* values);

struct Screening {
  bool any_missing = false;
  bool any_outside = false;
};

// Checks values[step][column]. `domains` has one for all columns, or one for each. Reads up to a
// group past `count`.
Screening Screen(const double* values, size_t count, std::span<const Domain> domains);

// The step at which each vector lane starts.
using LaneStarts = std::array<int64_t, kGroup>;

// Loads and screens values[step][column][lane]. Each lane reads `view` as if it lay that lane's
// start further on.
Screening LoadLanes(const ObservationView& view, const LaneStarts& starts, int columns,
                    std::span<const Domain> domains, double* values);

}  // namespace viterbi::engine
