#pragma once

#include <cstdint>
#include <span>

#include "server/engine/model.h"

namespace viterbi::engine {

// The yardstick for the engine's kernels: a dense vector loop with no pruning and no structure,
// over the same emitter, with a whole table of rows. `values` are doubles, followed by a group of
// zeros. Returns the path's first state.
int PlainDecode(const Model& model, std::span<const double> by_source,
                std::span<const double> by_target, const double* values, int64_t steps);

// Runs `cells` adds and maxima in registers, as fast as the core can.
double AddAndMax(int64_t cells);

}  // namespace viterbi::engine
