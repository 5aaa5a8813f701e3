#include "client/cli/load/sampler.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <random>
#include <span>

#include "client/cli/input/values.h"
#include "viterbi/client/arrays.h"

namespace viterbi::cli::load {
namespace {

using Random = std::mt19937_64;
using Numbers = std::vector<double>;
// Fills `step` with one observation of `state`.
using Emitter = std::function<void(size_t state, Random& random, std::span<double> step)>;

constexpr double kImpossible = -1e9;
constexpr int kMultinomialTrials = 10;
// How long a chain may take to reach a final state, once it is long enough.
constexpr int64_t kExtraStepsPerState = 100;

// The server has checked the model's arrays.
Numbers Read(const v1::Array& array) { return client::Numbers(array).value_or(Numbers()); }

double Uniform(Random& random) { return std::uniform_real_distribution<double>()(random); }

// Weights in whichever of their two forms the model gives.
struct Weights {
  Weights(const v1::Array& probabilities, const v1::Array& log_weights)
      : values(Read(probabilities)), logs(values.empty()) {
    if (logs) values = Read(log_weights);
  }
  bool Allows(size_t i) const { return values[i] > (logs ? kImpossible : 0); }

  Numbers values;
  bool logs;
};

// Rows of weighted options, which need not be normalised.
class Choices {
 public:
  Choices(Weights weights, size_t rows) : starts_(rows + 1) {
    for (size_t row = 0; row <= rows; ++row) starts_[row] = row * (weights.values.size() / rows);
    Accumulate(std::move(weights));
  }

  Choices(const v1::Edges& edges, size_t states) : starts_(states + 1) {
    const Numbers sources = Read(edges.sources());
    const Numbers targets = Read(edges.targets());
    for (const size_t source : sources) ++starts_[source + 1];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    Weights weights(edges.probabilities(), edges.log_weights());
    const Numbers unsorted = weights.values;
    std::vector<size_t> next = starts_;
    options_.resize(sources.size());
    for (size_t edge = 0; edge < sources.size(); ++edge) {
      const size_t place = next[static_cast<size_t>(sources[edge])]++;
      options_[place] = targets[edge];
      weights.values[place] = unsorted[edge];
    }
    Accumulate(std::move(weights));
  }

  // Nothing if the row allows nothing.
  std::optional<size_t> Draw(size_t row, Random& random) const {
    const auto first = sums_.begin() + starts_[row];
    const auto end = sums_.begin() + starts_[row + 1];
    if (first == end) return std::nullopt;
    const auto drawn = std::upper_bound(first, end, Uniform(random) * end[-1]);
    if (drawn == end) return std::nullopt;
    return options_.empty() ? drawn - first : options_[drawn - sums_.begin()];
  }

 private:
  void Accumulate(Weights weights) {
    sums_ = std::move(weights.values);
    for (size_t i = 0; i + 1 < starts_.size(); ++i) {
      const std::span row(sums_.begin() + starts_[i], sums_.begin() + starts_[i + 1]);
      if (weights.logs && !row.empty()) {
        const double top = std::ranges::max(row);
        for (double& weight : row) weight = weight > kImpossible ? std::exp(weight - top) : 0;
      }
      std::partial_sum(row.begin(), row.end(), row.begin());
    }
  }

  std::vector<size_t> starts_;
  Numbers sums_;
  // Empty where each row lists every option in order.
  std::vector<size_t> options_;
};

// For a family whose columns are independent. `draw` gets the index into its K×D parameters.
template <typename Draw>
Emitter PerColumn(Draw draw) {
  return [draw = std::move(draw)](size_t state, Random& random, std::span<double> step) {
    for (size_t d = 0; d < step.size(); ++d) step[d] = draw(state * step.size() + d, random);
  };
}

// In a mixture, the emitter's "state" is one component of one state.
template <typename Message>
Emitter Normal(const Message& message, int columns) {
  if (message.has_variances()) {
    return PerColumn([means = Read(message.means()), variances = Read(message.variances())](
                         size_t i, Random& random) {
      return std::normal_distribution(means[i], std::sqrt(variances[i]))(random);
    });
  }
  const Numbers covariances = Read(message.covariances());
  std::vector<Eigen::MatrixXd> roots;
  for (size_t at = 0; at < covariances.size(); at += columns * columns) {
    roots.emplace_back(Eigen::MatrixXd::Map(&covariances[at], columns, columns).llt().matrixL());
  }
  return
      [means = Read(message.means()), roots](size_t state, Random& random, std::span<double> step) {
        auto values = Eigen::VectorXd::Map(step.data(), step.size());
        std::normal_distribution<double> standard;
        for (double& value : step) value = standard(random);
        values = (roots[state] * values).eval() +
                 Eigen::VectorXd::Map(&means[state * step.size()], step.size());
      };
}

Emitter Mixture(const v1::GaussianMixture& mixture, size_t states, int columns) {
  const Weights weights(mixture.weights(), {});
  return [choices = Choices(weights, states), count = weights.values.size() / states,
          normal = Normal(mixture, columns)](size_t state, Random& random, std::span<double> step) {
    normal(state * count + choices.Draw(state, random).value_or(0), random, step);
  };
}

Emitter RandomScores(bool logs) {
  return [logs](size_t state, Random& random, std::span<double> step) {
    for (double& score : step) score = 0.01 + Uniform(random);
    step[state] += 1;
    if (logs) std::ranges::transform(step, step.begin(), [](double x) { return std::log(x); });
  };
}

// Empty for a family that this client does not know.
Emitter MakeEmitter(const v1::Model& model, size_t states, int columns) {
  switch (model.emission_case()) {
    case v1::Model::kCategorical: {
      const v1::Categorical& table = model.categorical();
      return PerColumn(
          [symbols = Choices({table.probabilities(), table.log_weights()}, states)](
              size_t state, Random& random) { return symbols.Draw(state, random).value_or(0); });
    }
    case v1::Model::kGaussian:
      return Normal(model.gaussian(), columns);
    case v1::Model::kGaussianMixture:
      return Mixture(model.gaussian_mixture(), states, columns);
    case v1::Model::kScores:
      return RandomScores(model.scores().scale() == v1::Scores::LOG);
    case v1::Model::kPoisson:
      return PerColumn([rates = Read(model.poisson().rates())](size_t i, Random& random) {
        return rates[i] > 0 ? std::poisson_distribution<int64_t>(rates[i])(random) : 0;
      });
    case v1::Model::kExponential:
      return PerColumn([rates = Read(model.exponential().rates())](size_t i, Random& random) {
        return std::exponential_distribution(rates[i])(random);
      });
    case v1::Model::kGamma:
      return PerColumn([shapes = Read(model.gamma().shapes()), rates = Read(model.gamma().rates())](
                           size_t i, Random& random) {
        // A small shape underflows to 0, which it does not allow.
        return std::max(std::gamma_distribution(shapes[i], 1 / rates[i])(random),
                        std::numeric_limits<double>::min());
      });
    case v1::Model::kBernoulli:
      return PerColumn([chances = Read(model.bernoulli().probabilities())](
                           size_t i, Random& random) { return Uniform(random) < chances[i]; });
    case v1::Model::kMultinomial:
      return [outcomes = Choices({model.multinomial().probabilities(), {}}, states)](
                 size_t state, Random& random, std::span<double> step) {
        for (int trial = 0; trial < kMultinomialTrials; ++trial) {
          ++step[outcomes.Draw(state, random).value_or(0)];
        }
      };
    case v1::Model::EMISSION_NOT_SET:
      break;
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<std::vector<v1::Observations>> Sample(const v1::GetModelResponse& reply, int count,
                                                     int64_t steps, uint64_t seed) {
  const v1::Model& model = reply.model();
  const int states = reply.info().state_count();
  const int columns = reply.info().column_count();
  const Emitter emit = MakeEmitter(model, states, columns);
  if (!emit) return absl::UnimplementedError("cannot sample from this kind of model; give a FILE");
  const Choices starts({model.initial(), model.log_initial()}, 1);
  const Choices moves = model.has_edges()
                            ? Choices(model.edges(), states)
                            : Choices({model.transitions(), model.log_transitions()}, states);
  const Weights ends(model.final(), model.log_final());

  Random random(seed);
  std::vector<v1::Observations> sequences;
  for (int i = 0; i < count; ++i) {
    Numbers values;
    values.reserve(steps * columns);
    std::optional<size_t> state = starts.Draw(0, random);
    for (int64_t length = 1; state && length <= steps + kExtraStepsPerState * states; ++length) {
      values.resize(length * columns);
      emit(*state, random, std::span(values).last(columns));
      if (length >= steps && (ends.values.empty() || ends.Allows(*state))) break;
      state = moves.Draw(*state, random);
    }
    Narrow(*sequences.emplace_back(client::Values(values, columns)).mutable_values());
  }
  return sequences;
}

}  // namespace viterbi::cli::load
