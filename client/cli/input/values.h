#pragma once

#include <cstdint>
#include <vector>

#include "client/cli/input/reader.h"
#include "viterbi/v1/decode_service.pb.h"

namespace viterbi::cli {

// Operations on a Block's `values`, which are packed and have no shape.

void SetValues(const std::vector<double>& numbers, v1::Array& values);

// Widens both to float64 unless one type holds both.
void AppendValues(v1::Array from, v1::Array& to);

// Repacks `values` in the narrowest type that loses nothing.
void Narrow(v1::Array& values);

// Narrows `values`, and gives them their shape and names.
v1::Observations ToObservations(v1::Array values, int64_t steps, const Layout& layout);

std::vector<double> ToDoubles(const v1::Array& values);

}  // namespace viterbi::cli
