// Reads an Array of any type, shape and bytes. The server and the C++ client see the same numbers,
// and as a parameter or as observations it does just what its readable twin does.

#include <algorithm>
#include <bit>
#include <cmath>

#include "server/convert/arrays.h"
#include "server/convert/model/digest.h"
#include "tests/fuzz/drive.h"
#include "viterbi/client/arrays.h"

namespace viterbi::fuzz {
namespace {

v1::Array ChooseArray(Choices& choices, int columns) {
  v1::Array array;
  array.set_type(static_cast<v1::ElementType>(choices.Below(v1::ElementType_ARRAYSIZE + 1)));
  if (choices.OneIn(16)) array.add_values(choices.OddNumber());
  const bool fits = !choices.OneIn(4);
  for (int axes = fits ? 0 : choices.Below(6); axes > 0; --axes) {
    array.add_shape(choices.Flag() ? choices.OddInteger() : choices.Below(8));
  }
  // Long input takes other routes through the engine, and small numbers are valid more often.
  const int copies = choices.OneIn(16) ? 40 : 1;
  const char mask = choices.OneOf<char>({'\xff', '\x3f', '\x01'});
  std::string bytes = choices.Bytes(choices.Below(256));
  for (char& byte : bytes) byte &= mask;
  for (int copy = 0; copy < copies; ++copy) *array.mutable_packed() += bytes;
  if (fits) {
    array.mutable_packed()->resize(array.packed().size() / (8 * columns) * 8 * columns);
    array.add_shape(convert::SizeOf(array) / columns);
    array.add_shape(columns);
  }
  return array;
}

// The client cuts whatever its caller gives it into chunks, before any server has checked it.
void CheckSlices(const v1::Array& array, bool valid, int64_t cut) {
  v1::Observations whole;
  *whole.mutable_values() = array;
  const v1::Observations head = client::Slice(whole, 0, cut);
  const v1::Observations tail = client::Slice(whole, cut, INT64_MAX);
  if (!valid) return;
  REQUIRE(head.values().packed() + tail.values().packed() == array.packed());
  REQUIRE(client::StepCount(head) + client::StepCount(tail) == client::StepCount(whole));
}

void CheckAsPath(const v1::Array& array, const std::vector<double>& numbers) {
  v1::Path path;
  *path.mutable_packed() = array;
  const auto states = client::States(path);
  REQUIRE(!states.ok() ||
          std::ranges::equal(*states, numbers, {}, std::bit_cast<uint32_t, int32_t>));
}

// A model of `states` that are all alike but for their emissions, which the caller adds.
Problem Flat(int states) {
  Problem problem;
  problem.model.mutable_log_initial()->mutable_values()->Resize(states, 0);
  problem.model.mutable_log_transitions()->mutable_values()->Resize(states * states, 0);
  problem.model.mutable_log_transitions()->mutable_shape()->Resize(2, states);
  return problem;
}

// The digest or the refusal.
std::string AsParameter(const v1::Array& array, int states) {
  v1::Model model = Flat(states).model;
  *model.mutable_poisson()->mutable_rates() = array;
  const absl::Status status = convert::Compile(model).status();
  return Succeeded(status) ? convert::DigestOf(model) : std::string(status.message());
}

// The score and the path, or the refusal.
std::string AsObservations(const v1::Array& array, int columns, bool counts, bool by_name) {
  Problem problem = Flat(2);
  v1::Observations& observations = *problem.request.mutable_observations();
  *observations.mutable_values() = array;
  v1::Array table;
  for (const int length : {2, columns}) table.add_shape(length);
  for (int cell = 0; cell < 2 * columns; ++cell) table.add_values(1 + 9 * cell);
  if (counts) {
    *problem.model.mutable_poisson()->mutable_rates() = table;
  } else {
    *problem.model.mutable_gaussian()->mutable_means() = table;
    *problem.model.mutable_gaussian()->mutable_variances() = table;
  }
  for (int column = 0; by_name && column < columns; ++column) {
    problem.model.add_features(std::to_string(column));
    observations.add_features(std::to_string(columns - 1 - column));
  }
  Meter meter;
  const auto result = DecodeWhole(Checked(problem, meter), 1, meter);
  if (!Succeeded(result.status())) return std::string(result.status().message());
  const std::vector<engine::StateId>& path = result->best.states;
  return convert::NumberText(result->best.log_probability) + std::string(path.begin(), path.end());
}

void Check(Choices choices) {
  const int columns = choices.OneOf({1, 2, 3, 8, 9});
  const bool counts = choices.Flag();
  const bool by_name = choices.Flag();
  const int64_t cut = choices.Flag() ? choices.Below(256) : choices.OddInteger();
  const v1::Array array = ChooseArray(choices, columns);
  const auto view = convert::ViewOf(array, "the_field");
  const auto seen_by_client = client::Numbers(array);
  CheckSlices(array, view.ok(), cut);
  if (!view.ok()) return REQUIRE(std::string(view.status().message()).starts_with("the_field "));

  std::vector<double> numbers(view->size);
  view->Read(0, numbers);
  REQUIRE(seen_by_client.ok());
  REQUIRE(std::ranges::equal(numbers, *seen_by_client, {}, std::bit_cast<uint64_t, double>,
                             std::bit_cast<uint64_t, double>));
  CheckAsPath(array, numbers);

  v1::Array readable;
  *readable.mutable_shape() = array.shape();
  readable.mutable_values()->Add(numbers.begin(), numbers.end());
  const int states = std::clamp<int64_t>(view->Axes()[0], 1, 32);
  REQUIRE(AsParameter(array, states) == AsParameter(readable, states));
  REQUIRE(AsObservations(array, columns, counts, by_name) ==
          AsObservations(readable, columns, counts, by_name));
}

}  // namespace
}  // namespace viterbi::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  viterbi::fuzz::Check({data, size});
  return 0;
}
