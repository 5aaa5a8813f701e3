#include "server/convert/model/emissions.h"

#include <cmath>
#include <numeric>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "server/convert/arrays.h"
#include "server/convert/status.h"
#include "server/engine/emissions/families/bernoulli.h"
#include "server/engine/emissions/families/categorical.h"
#include "server/engine/emissions/families/exponential.h"
#include "server/engine/emissions/families/gamma.h"
#include "server/engine/emissions/families/gaussian.h"
#include "server/engine/emissions/families/multinomial.h"
#include "server/engine/emissions/families/poisson.h"
#include "server/engine/emissions/families/scores.h"

namespace viterbi::convert {
namespace {

absl::StatusOr<Vocabulary> ReadVocabulary(const v1::Categorical& message, int symbol_count) {
  VITERBI_RETURN_IF_ERROR(CheckCount("categorical.symbols", message.symbols(), symbol_count,
                                     "column of the emission table"));
  NameTable tokens(message.symbols_size() + message.missing_symbols_size());
  VITERBI_RETURN_IF_ERROR(AddUnique("categorical.symbols", message.symbols(), tokens));
  const int32_t unknown =
      message.has_unknown_symbol() ? tokens.Find(message.unknown_symbol()) : Vocabulary::kRefused;
  if (unknown == NameTable::kAbsent) {
    return BadModel(
        absl::StrFormat("categorical.unknown_symbol is %s, which is not in categorical.symbols",
                        Quoted(message.unknown_symbol())));
  }
  VITERBI_RETURN_IF_ERROR(
      AddUnique("categorical.missing_symbols", message.missing_symbols(), tokens));
  return Vocabulary(symbol_count, std::move(tokens), message.symbols_size(), unknown);
}

absl::StatusOr<Emission> CompileCategorical(const v1::Categorical& message,
                                            ParameterReader& reader) {
  VITERBI_ASSIGN_OR_RETURN(
      Parameter weights,
      reader.ReadEither(
          {"categorical.probabilities", message.has_probabilities()}, message.probabilities(),
          {"categorical.log_weights", message.has_log_weights()}, message.log_weights(), "KV"));
  const int symbols = reader.length('V');
  VITERBI_RETURN_IF_ERROR(
      reader.CheckSums(weights, symbols, "each row holds one state's chances of every symbol"));
  VITERBI_ASSIGN_OR_RETURN(Vocabulary vocabulary, ReadVocabulary(message, symbols));
  VITERBI_RETURN_IF_ERROR(reader.TakeLogs(weights));
  return Emission{engine::MakeCategorical(reader.length('K'), symbols, weights.values), 1,
                  v1::ColumnGroup::KIND_SYMBOL, std::move(vocabulary)};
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

// `Message` is Gaussian, whose `leading` axes are "K", or GaussianMixture, with "KM".
template <typename Message>
absl::StatusOr<Emission> CompileGaussian(const Message& message, const std::string& family,
                                         const std::string& leading,
                                         std::span<const double> weights, ParameterReader& reader) {
  VITERBI_ASSIGN_OR_RETURN(
      const Parameter means,
      reader.Read(family + ".means", message.means(), leading + "D", ParameterRange::kFinite));
  const std::string variances_field = family + ".variances";
  const std::string covariances_field = family + ".covariances";
  VITERBI_RETURN_IF_ERROR(
      CheckExactlyOne({{variances_field.c_str(), message.has_variances()},
                       {covariances_field.c_str(), message.has_covariances()}}));
  const int columns = reader.length('D');
  Parameter variances;
  Parameter covariances;
  if (message.has_variances()) {
    VITERBI_ASSIGN_OR_RETURN(variances, reader.Read(variances_field, message.variances(),
                                                    leading + "D", ParameterRange::kPositive));
  } else {
    VITERBI_ASSIGN_OR_RETURN(covariances, reader.Read(covariances_field, message.covariances(),
                                                      leading + "DD", ParameterRange::kFinite));
    VITERBI_RETURN_IF_ERROR(reader.Own(covariances));
    VITERBI_RETURN_IF_ERROR(CheckCovariances(covariances, leading.size(), columns));
  }
  return Emission{engine::MakeGaussian({.states = reader.length('K'),
                                        .components = weights.empty() ? 1 : reader.length('M'),
                                        .columns = columns,
                                        .weights = weights,
                                        .means = means.values,
                                        .variances = variances.values,
                                        .covariances = covariances.values}),
                  columns};
}

absl::StatusOr<Emission> CompileMixture(const v1::GaussianMixture& message,
                                        ParameterReader& reader) {
  VITERBI_ASSIGN_OR_RETURN(const Parameter weights,
                           reader.Read("gaussian_mixture.weights", message.weights(), "KM",
                                       ParameterRange::kNotNegative));
  VITERBI_RETURN_IF_ERROR(reader.CheckSums(weights, reader.length('M'),
                                           "each row holds the shares of one state's components"));
  return CompileGaussian(message, "gaussian_mixture", "KM", weights.values, reader);
}

absl::StatusOr<Emission> CompileScores(const v1::Scores& message, int states) {
  if (message.scale() != v1::Scores::LOG && message.scale() != v1::Scores::PROBABILITY) {
    return BadModel(R"(scores.scale is required: "LOG" or "PROBABILITY")");
  }
  const bool is_log = message.scale() == v1::Scores::LOG;
  return Emission{engine::MakeScores(
                      states, is_log ? engine::ScoreScale::kLog : engine::ScoreScale::kProbability),
                  states, v1::ColumnGroup::KIND_SCORE};
}

absl::StatusOr<Emission> CompileGamma(const v1::Gamma& message, ParameterReader& reader) {
  VITERBI_ASSIGN_OR_RETURN(const Parameter shapes, reader.Read("gamma.shapes", message.shapes(),
                                                               "KD", ParameterRange::kPositive));
  VITERBI_ASSIGN_OR_RETURN(const Parameter rates, reader.Read("gamma.rates", message.rates(), "KD",
                                                              ParameterRange::kPositive));
  const int columns = reader.length('D');
  return Emission{engine::MakeGamma(reader.length('K'), columns, shapes.values, rates.values),
                  columns};
}

// A family whose only parameter is a K×D table.
struct TableFamily {
  const char* field;
  ParameterRange domain;
  std::unique_ptr<const engine::Emitter> (*make)(int, int, std::span<const double>);
  // Set if each row must sum to 1.
  const char* row_meaning = nullptr;
  v1::ColumnGroup::Kind kind = v1::ColumnGroup::KIND_NUMBER;
};

absl::StatusOr<Emission> CompileTable(const v1::Array& array, const TableFamily& family,
                                      ParameterReader& reader) {
  VITERBI_ASSIGN_OR_RETURN(const Parameter table,
                           reader.Read(family.field, array, "KD", family.domain));
  const int columns = reader.length('D');
  if (family.row_meaning != nullptr) {
    VITERBI_RETURN_IF_ERROR(reader.CheckSums(table, columns, family.row_meaning));
  }
  return Emission{family.make(reader.length('K'), columns, table.values), columns, family.kind};
}

absl::Status NoEmission() {
  const auto& oneof = *v1::Model::descriptor()->FindOneofByName("emission");
  std::vector<std::string> families(oneof.field_count());
  for (int i = 0; i < oneof.field_count(); ++i) families[i] = oneof.field(i)->name();
  return BadModel("an emission field is required: one of " + absl::StrJoin(families, ", "));
}

}  // namespace

absl::StatusOr<Emission> CompileEmission(const v1::Model& model, ParameterReader& reader) {
  switch (model.emission_case()) {
    case v1::Model::kCategorical:
      return CompileCategorical(model.categorical(), reader);
    case v1::Model::kGaussian:
      return CompileGaussian(model.gaussian(), "gaussian", "K", {}, reader);
    case v1::Model::kScores:
      return CompileScores(model.scores(), reader.length('K'));
    case v1::Model::kGaussianMixture:
      return CompileMixture(model.gaussian_mixture(), reader);
    case v1::Model::kPoisson:
      return CompileTable(model.poisson().rates(),
                          {"poisson.rates", ParameterRange::kNotNegative, engine::MakePoisson},
                          reader);
    case v1::Model::kExponential:
      return CompileTable(model.exponential().rates(),
                          {"exponential.rates", ParameterRange::kPositive, engine::MakeExponential},
                          reader);
    case v1::Model::kGamma:
      return CompileGamma(model.gamma(), reader);
    case v1::Model::kBernoulli:
      return CompileTable(model.bernoulli().probabilities(),
                          {"bernoulli.probabilities", ParameterRange::kUnitInterval,
                           engine::MakeBernoulli, nullptr, v1::ColumnGroup::KIND_BIT},
                          reader);
    case v1::Model::kMultinomial:
      return CompileTable(
          model.multinomial().probabilities(),
          {"multinomial.probabilities", ParameterRange::kNotNegative, engine::MakeMultinomial,
           "each row holds one state's chances of every outcome"},
          reader);
    case v1::Model::EMISSION_NOT_SET:
      break;
  }
  return NoEmission();
}

}  // namespace viterbi::convert
