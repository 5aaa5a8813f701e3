#include "server/convert/model/family.h"

#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "server/convert/arrays.h"
#include "server/convert/status.h"
#include "server/engine/emissions/covariance.h"
#include "server/engine/numeric/aligned.h"

namespace viterbi::convert {
namespace {

absl::StatusOr<Vocabulary> ReadVocabulary(const v1::Categorical& message, const std::string& place,
                                          int symbol_count) {
  const std::string symbols = place + ".symbols", missing_symbols = place + ".missing_symbols";
  VITERBI_RETURN_IF_ERROR(
      CheckCount(symbols.c_str(), message.symbols(), symbol_count, "column of the emission table"));
  NameTable tokens(message.symbols_size() + message.missing_symbols_size());
  VITERBI_RETURN_IF_ERROR(AddUnique(symbols.c_str(), message.symbols(), tokens));
  const int32_t unknown =
      message.has_unknown_symbol() ? tokens.Find(message.unknown_symbol()) : Vocabulary::kRefused;
  if (unknown == NameTable::kAbsent) {
    return BadModel(absl::StrFormat("%s.unknown_symbol is %s, which is not in %s", place,
                                    Quoted(message.unknown_symbol()), symbols));
  }
  VITERBI_RETURN_IF_ERROR(AddUnique(missing_symbols.c_str(), message.missing_symbols(), tokens));
  return Vocabulary(symbol_count, std::move(tokens), message.symbols_size(), unknown);
}

// Makes each matrix exactly symmetric, if it nearly is. `leading_axes` come before a matrix's own.
absl::Status CheckCovariances(Parameter& covariances, size_t leading_axes, int64_t columns) {
  for (int64_t start = 0; start < std::ssize(covariances.storage); start += columns * columns) {
    const std::span<double> matrix(&covariances.storage[start], columns * columns);
    const auto name = [&] {
      return covariances.field + IndexText(std::span(covariances.shape).first(leading_axes),
                                           start / (columns * columns));
    };
    for (int64_t row = 0; row < columns; ++row) {
      for (int64_t column = 0; column < row; ++column) {
        double& lower = matrix[row * columns + column];
        double& upper = matrix[column * columns + row];
        // Each pair has its own scale, or a column in large units would hide the others' faults.
        const double scale = std::sqrt(std::abs(matrix[row * (columns + 1)])) *
                             std::sqrt(std::abs(matrix[column * (columns + 1)]));
        // A fit in float32 sums the two in different orders, and each term rounds by 6e-8.
        if (std::abs(lower - upper) > 1e-5 * scale) {
          return BadModel(absl::StrFormat("%s is not symmetric: [%d][%d] is %s but [%d][%d] is %s",
                                          name(), column, row, NumberText(upper), row, column,
                                          NumberText(lower)));
        }
        lower = upper = std::midpoint(lower, upper);
      }
    }
    if (!engine::IsPositiveDefinite(static_cast<int>(columns), matrix)) {
      return BadModel(name() +
                      " is not positive definite; if it comes from a fit, add a little to its "
                      "diagonal or drop a redundant column");
    }
  }
  return absl::OkStatus();
}

v1::ColumnGroup::Kind ToMessage(engine::ColumnKind kind) {
  // In ColumnKind's order.
  constexpr v1::ColumnGroup::Kind kKinds[] = {
      v1::ColumnGroup::KIND_NUMBER, v1::ColumnGroup::KIND_BIT, v1::ColumnGroup::KIND_SYMBOL,
      v1::ColumnGroup::KIND_SCORE};
  return kKinds[static_cast<int>(kind)];
}

// Reads one family's message by the family's rules.
class FamilyReader {
 public:
  // `place` is the message's path in the model.
  FamilyReader(const Message& message, std::string place, ParameterReader& reader)
      : message_(message), place_(std::move(place)), reader_(reader) {}

  absl::StatusOr<std::unique_ptr<const engine::Emitter>> Compile(const engine::Family& family) {
    for (auto rule = family.rules.begin(); rule != family.rules.end(); ++rule) {
      const engine::ParameterRule* chosen = &*rule;
      if (rule->or_next) {
        const engine::ParameterRule& other = *++rule;
        VITERBI_RETURN_IF_ERROR(CheckExactlyOne({{PlaceOf(chosen->field).c_str(), Has(*chosen)},
                                                 {PlaceOf(other.field).c_str(), Has(other)}}));
        if (Has(other)) chosen = &other;
      }
      VITERBI_RETURN_IF_ERROR(ReadArray(*chosen));
    }
    VITERBI_RETURN_IF_ERROR(ReadChoices());
    given_.rows = reader_.length(row_axis());
    given_.columns = family.column_kind == engine::ColumnKind::kScore    ? given_.rows
                     : family.column_kind == engine::ColumnKind::kSymbol ? 1
                                                                         : reader_.length('D');
    VITERBI_RETURN_IF_ERROR(reader_.scratch().Grow(MostEmitterBytes(family)));
    return family.make(given_);
  }

 private:
  // Without `emits` the rows are the states, and messages say so.
  char row_axis() const { return reader_.length('P') > 0 ? 'P' : 'K'; }
  std::string PlaceOf(const std::string& field) const { return place_ + "." + field; }
  const Field& FieldOf(const engine::ParameterRule& rule) const {
    return *message_.GetDescriptor()->FindFieldByName(rule.field);
  }
  bool Has(const engine::ParameterRule& rule) const {
    return message_.GetReflection()->HasField(message_, &FieldOf(rule));
  }

  absl::Status ReadArray(const engine::ParameterRule& rule) {
    if (!Has(rule)) return BadModel(PlaceOf(rule.field) + " is required");
    std::string axes = rule.axes;
    std::ranges::replace(axes, 'P', row_axis());
    VITERBI_ASSIGN_OR_RETURN(
        Parameter parameter,
        reader_.Read(PlaceOf(rule.field), ArrayIn(message_, FieldOf(rule)), axes, rule.range));
    const int32_t last_length = reader_.length(axes.back());
    if (rule.row_meaning != nullptr) {
      VITERBI_RETURN_IF_ERROR(reader_.CheckSums(parameter, last_length, rule.row_meaning));
    }
    if (rule.range == ParameterRange::kCovariance) {
      VITERBI_RETURN_IF_ERROR(reader_.Own(parameter));
      VITERBI_RETURN_IF_ERROR(CheckCovariances(parameter, axes.size() - 2, last_length));
    }
    if (rule.as_logs) VITERBI_RETURN_IF_ERROR(reader_.TakeLogs(parameter));
    given_.arrays[rule.field] = arrays_.emplace_back(std::move(parameter)).values;
    return absl::OkStatus();
  }

  // Each enum field is required.
  absl::Status ReadChoices() {
    const auto& type = *message_.GetDescriptor();
    for (int i = 0; i < type.field_count(); ++i) {
      const Field& field = *type.field(i);
      if (KindOf(field) != FieldKind::kChoice) continue;
      const int number = message_.GetReflection()->GetEnumValue(message_, &field);
      const auto* value = field.enum_type()->FindValueByNumber(number);
      const std::string name = absl::StrCat(field.name());
      if (number == 0 || value == nullptr) {
        return BadModel(absl::StrFormat("%s is required: \"%s\"", PlaceOf(name),
                                        absl::StrJoin(NamesOf(*field.enum_type()), "\" or \"")));
      }
      given_.choices[name] = value->name();
    }
    return absl::OkStatus();
  }

  // A table of symbols is held as it is. A formula keeps up to twice its parameters, for rows
  // padded to whole vectors.
  size_t MostEmitterBytes(const engine::Family& family) const {
    size_t numbers = 0;
    for (const Parameter& array : arrays_) numbers += array.values.size();
    const size_t rows = given_.rows;
    const bool table = family.column_kind == engine::ColumnKind::kSymbol;
    const size_t copies = table ? rows + 1 : size_t{2} * engine::Padded(given_.rows);
    return 512 + copies * (numbers / rows + 1) * sizeof(double);
  }

  const Message& message_;
  const std::string place_;
  ParameterReader& reader_;
  // What `given_` points into.
  std::vector<Parameter> arrays_;
  engine::Parameters given_;
};

}  // namespace

absl::StatusOr<CompiledFamily> CompileFamily(const Message& holder, const Field& field,
                                             const std::string& prefix, ParameterReader& reader) {
  const std::string name = absl::StrCat(field.name());
  const engine::Family& family = engine::Families().at(name);
  const Message& message = GroupIn(holder, field);
  for (const char own_axis : {'V', 'M'}) reader.SetAxis(own_axis, 0, "");
  CompiledFamily compiled{nullptr, {ToMessage(family.column_kind), {}}};
  VITERBI_ASSIGN_OR_RETURN(compiled.emitter,
                           FamilyReader(message, prefix + name, reader).Compile(family));
  if (message.GetDescriptor() == v1::Categorical::descriptor()) {
    VITERBI_ASSIGN_OR_RETURN(compiled.columns.vocabulary,
                             ReadVocabulary(static_cast<const v1::Categorical&>(message),
                                            prefix + name, reader.length('V')));
  }
  return compiled;
}

}  // namespace viterbi::convert
