#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/memory.h"
#include "server/convert/model/model.h"
#include "server/engine/emissions/family.h"
#include "viterbi/v1/model.pb.h"

namespace viterbi::convert {

// INVALID_ARGUMENT with the reason BAD_MODEL.
absl::Status BadModel(const std::string& message);

// Printed tables are rounded. The small extra keeps a sum of exactly 0.995 inside.
inline constexpr double kSumTolerance = 0.005 + 1e-12;

using engine::ParameterRange;

// One checked array of a model, as doubles.
struct Parameter {
  std::string field;
  // As it was written, so that messages give the writer's own indices.
  std::vector<int64_t> shape;
  // Points into the message or into `storage`.
  std::span<const double> values;
  std::vector<double> storage;
  bool is_log = false;
};

// One of the fields of which a model gives exactly one.
struct Alternative {
  const char* field;
  bool given;
};

// Reads the arrays of one model, and remembers the axis lengths on which they must agree.
class ParameterReader {
 public:
  // `scratch` grows before each copy is made.
  ParameterReader(const v1::Model& model, const ModelLimits& limits, Reservation& scratch)
      : unnormalized_(model.unnormalized()), limits_(limits), scratch_(scratch) {}

  // `axes` has a letter per axis, such as "KMD". The first array with a letter sets its length.
  // Where D is 1, those axes may be left out.
  absl::StatusOr<Parameter> Read(const std::string& field, const v1::Array& array,
                                 std::string_view axes, ParameterRange domain);

  // Reads whichever is given of a probability form and its log form, in that order.
  absl::StatusOr<Parameter> ReadEither(Alternative plain, const v1::Array& plain_array,
                                       Alternative log, const v1::Array& log_array,
                                       std::string_view axes);

  // Checks that each run of `length` values sums to 1, unless they are logs or the rule is off.
  absl::Status CheckSums(const Parameter& parameter, int64_t length, const char* meaning) const;

  // Replaces the values with the log weights that the engine takes.
  absl::Status TakeLogs(Parameter& parameter);

  // Moves the values to `storage`, where they may be changed.
  absl::Status Own(Parameter& parameter);

  // 0 until an array has set it.
  int32_t length(char axis) const { return axes_[axis - 'A'].length; }
  const ModelLimits& limits() const { return limits_; }
  // Later arrays must agree with `length`. If `set_by` is empty, the next one sets it anew.
  void SetAxis(char axis, int32_t length, std::string set_by) {
    axes_[axis - 'A'] = {length, std::move(set_by)};
  }
  bool unnormalized() const { return unnormalized_; }
  Reservation& scratch() { return scratch_; }

 private:
  struct Axis {
    int32_t length = 0;
    std::string set_by;
  };

  absl::Status MatchShape(const Parameter& parameter, std::string_view axes);
  absl::Status CheckDomain(const Parameter& parameter, ParameterRange domain) const;

  bool unnormalized_;
  ModelLimits limits_;
  Reservation& scratch_;
  Axis axes_['Z' - 'A' + 1];
};

absl::Status CheckExactlyOne(std::initializer_list<Alternative> alternatives);

using Names = google::protobuf::RepeatedPtrField<std::string>;

// What tables of `names` hold in memory, at most.
size_t BytesOf(const Names& names);

// `names` may be empty; otherwise there must be `count`, one per `thing`.
absl::Status CheckCount(const char* field, const Names& names, int count, const char* thing);

// Refuses a name that `table` already has.
absl::Status AddUnique(const char* field, const Names& names, NameTable& table);

}  // namespace viterbi::convert
