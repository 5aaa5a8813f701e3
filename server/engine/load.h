#pragma once

#include <cstddef>
#include <cstdint>

#include "server/engine/emitter.h"
#include "server/engine/observations.h"

// Turns observations of any element type into doubles in the model's column order, with NaN for
// what is missing. `columns` is the model's count.

namespace viterbi::engine {

// values[step][column], for all of `view`.
void LoadRows(const ObservationView& view, int columns, double* values);

struct Screening {
  bool any_missing = false;
  bool any_outside = false;
};

// Reads up to a group past `count`.
Screening Screen(const double* values, size_t count, const Domain& domain);

// Loads and screens values[step][column][stretch], for the first `steps` steps (whole runs) of
// kGroup stretches of `view` that start `stretch_steps` apart.
Screening LoadStretches(const ObservationView& view, int columns, const Domain& domain,
                        int64_t stretch_steps, int steps, double* values);

}  // namespace viterbi::engine
