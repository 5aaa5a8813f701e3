#include "server/convert/model/parameters.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "server/convert/arrays.h"
#include "server/convert/status.h"

namespace viterbi::convert {
namespace {

constexpr double kLargest = std::numeric_limits<double>::max();

struct Interval {
  double low;
  double high;
  std::string rule;
};

Interval IntervalOf(ParameterRange domain, int32_t states) {
  switch (domain) {
    case ParameterRange::kFinite:
    case ParameterRange::kCovariance:
      break;
    case ParameterRange::kPositive:
      return {std::numeric_limits<double>::denorm_min(), kLargest,
              "it must be positive and finite"};
    case ParameterRange::kNotNegative:
      return {0, kLargest, "it must be finite and not negative"};
    case ParameterRange::kUnitInterval:
      return {0, 1, "it must lie in [0, 1]"};
    case ParameterRange::kLogWeight:
      return {engine::kImpossible, engine::kLogWeightLimit,
              "a log weight must be at most 1e9, with -Infinity for impossible"};
    case ParameterRange::kStateIndex:
      return {0, states - 1.0, absl::StrCat("it must be a state's index, 0 to ", states - 1)};
  }
  return {-kLargest, kLargest, "it must be finite"};
}

}  // namespace

absl::Status BadModel(const std::string& message) {
  return WithReason(absl::InvalidArgumentError(message), "BAD_MODEL");
}

absl::StatusOr<Parameter> ParameterReader::Read(const std::string& field, const v1::Array& array,
                                                std::string_view axes, ParameterRange domain) {
  // An absent field reads as the default instance.
  if (&array == &v1::Array::default_instance()) return BadModel(field + " is required");
  const absl::StatusOr<ArrayView> view = ViewOf(array, field.c_str());
  if (!view.ok()) return BadModel(std::string(view.status().message()));

  Parameter parameter{field, view->Axes(), {}, {}, domain == ParameterRange::kLogWeight};
  VITERBI_RETURN_IF_ERROR(MatchShape(parameter, axes));
  if (view->type == engine::ElementType::kFloat64 &&
      reinterpret_cast<uintptr_t>(view->data) % alignof(double) == 0) {
    parameter.values = {static_cast<const double*>(view->data), static_cast<size_t>(view->size)};
  } else {
    VITERBI_RETURN_IF_ERROR(scratch_.Grow(view->size * sizeof(double)));
    parameter.storage.resize(view->size);
    view->Read(0, parameter.storage);
    parameter.values = parameter.storage;
  }
  VITERBI_RETURN_IF_ERROR(CheckDomain(parameter, domain));
  return parameter;
}

absl::StatusOr<Parameter> ParameterReader::ReadEither(Alternative plain,
                                                      const v1::Array& plain_array, Alternative log,
                                                      const v1::Array& log_array,
                                                      std::string_view axes) {
  VITERBI_RETURN_IF_ERROR(CheckExactlyOne({plain, log}));
  return plain.given ? Read(plain.field, plain_array, axes, ParameterRange::kNotNegative)
                     : Read(log.field, log_array, axes, ParameterRange::kLogWeight);
}

absl::Status ParameterReader::MatchShape(const Parameter& parameter, std::string_view axes) {
  const auto refuse = [&](const std::string& cause) {
    std::string wanted(1, axes[0]);
    for (const char letter : axes.substr(1)) wanted += std::string("×") + letter;
    return BadModel(absl::StrFormat("%s has shape %s, but must have shape %s%s", parameter.field,
                                    ShapeText(parameter.shape), wanted, cause));
  };
  const size_t axes_before_d = std::min(axes.find('D'), axes.size());
  if (parameter.shape.size() < axes_before_d || parameter.shape.size() > axes.size()) {
    return refuse("");
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t given = i < parameter.shape.size() ? parameter.shape[i] : 1;
    Axis& axis = axes_[axes[i] - 'A'];
    if (!axis.set_by.empty()) {
      if (given == axis.length) continue;
      return refuse(absl::StrFormat(", and %s makes %c = %d", axis.set_by, axes[i], axis.length));
    }
    if (given == 0 && axes[i] != 'E') {
      return refuse(absl::StrFormat(" with %c at least 1", axes[i]));
    }
    if (axes[i] == 'K' && given > limits_.max_states) {
      return WithReason(absl::ResourceExhaustedError(absl::StrFormat(
                            "%s gives %d states, and the limit is %d (--max-states)",
                            parameter.field, given, limits_.max_states)),
                        "TOO_MANY_STATES");
    }
    // A message holds under 2 GiB, and no earlier axis is 0, so a valid length fits.
    axis = {static_cast<int32_t>(std::min<int64_t>(given, INT32_MAX)), parameter.field};
  }
  return absl::OkStatus();
}

absl::Status ParameterReader::CheckDomain(const Parameter& parameter, ParameterRange domain) const {
  const Interval allowed = IntervalOf(domain, length('K'));
  const auto bad = std::ranges::find_if_not(parameter.values, [&](double value) {
    return value >= allowed.low && value <= allowed.high &&
           (domain != ParameterRange::kStateIndex || value == std::floor(value));
  });
  if (bad == parameter.values.end()) return absl::OkStatus();
  return BadModel(absl::StrFormat("%s%s is %s; %s", parameter.field,
                                  IndexText(parameter.shape, bad - parameter.values.begin()),
                                  NumberText(*bad), allowed.rule));
}

absl::Status ParameterReader::CheckSums(const Parameter& parameter, int64_t length,
                                        const char* meaning) const {
  if (unnormalized_ || parameter.is_log) return absl::OkStatus();
  for (int64_t row = 0; row * length < std::ssize(parameter.values); ++row) {
    const auto values = parameter.values.subspan(row * length, length);
    const double sum = std::reduce(values.begin(), values.end());
    if (std::abs(sum - 1) <= kSumTolerance) continue;
    const bool one_row = parameter.shape.size() == 1 && parameter.shape[0] == length;
    return BadModel(absl::StrFormat(
        "%s%s sums to %.9g, not 1; %s. Set \"unnormalized\": true if that is intended",
        parameter.field, one_row ? "" : absl::StrCat("[", row, "]"), sum, meaning));
  }
  return absl::OkStatus();
}

absl::Status ParameterReader::Own(Parameter& parameter) {
  if (parameter.values.data() == parameter.storage.data()) return absl::OkStatus();
  VITERBI_RETURN_IF_ERROR(scratch_.Grow(parameter.values.size_bytes()));
  parameter.storage.assign(parameter.values.begin(), parameter.values.end());
  parameter.values = parameter.storage;
  return absl::OkStatus();
}

absl::Status ParameterReader::TakeLogs(Parameter& parameter) {
  VITERBI_RETURN_IF_ERROR(Own(parameter));
  for (double& value : parameter.storage) {
    if (!parameter.is_log) {
      value = value > 0 ? std::log(value) : engine::kImpossible;
    } else if (value <= -engine::kLogWeightLimit) {
      value = engine::kImpossible;
    }
  }
  parameter.is_log = true;
  return absl::OkStatus();
}

absl::Status CheckExactlyOne(std::initializer_list<Alternative> alternatives) {
  std::vector<const char*> all;
  std::vector<const char*> given;
  for (const Alternative& alternative : alternatives) {
    all.push_back(alternative.field);
    if (alternative.given) given.push_back(alternative.field);
  }
  if (given.size() == 1) return absl::OkStatus();
  return BadModel(given.empty() ? absl::StrJoin(all, " or ") + " is required"
                                : absl::StrJoin(given, " and ") + " are given; keep only one");
}

size_t BytesOf(const Names& names) {
  size_t text_bytes = 0;
  for (const std::string& name : names) text_bytes += name.size();
  return NameTable::BytesFor(names.size(), text_bytes);
}

absl::Status CheckCount(const char* field, const Names& names, int count, const char* thing) {
  if (names.empty() || names.size() == count) return absl::OkStatus();
  return BadModel(absl::StrFormat("%s has %d names, but must have %d, one per %s", field,
                                  names.size(), count, thing));
}

absl::Status AddUnique(const char* field, const Names& names, NameTable& table) {
  const int32_t first = table.size();
  for (int i = 0; i < names.size(); ++i) {
    const int32_t index = table.Add(names[i]) - first;
    if (index == i) continue;
    return BadModel(absl::StrFormat(
        "%s[%d] is %s, which repeats %s", field, i, Quoted(names[i]),
        index < 0 ? "one of the symbols" : absl::StrFormat("%s[%d]", field, index)));
  }
  return absl::OkStatus();
}

}  // namespace viterbi::convert
