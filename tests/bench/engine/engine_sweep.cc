// A Google Benchmark of the engine on generated models, to find cliffs. `step` is the time per
// step. `vs_plain` is that time over the plain vector kernel's on the same input, so below 1 is a
// gain.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "tests/bench/engine/drive.h"
#include "tests/bench/engine/plain_kernel.h"
#include "tests/engine/families.h"

namespace viterbi::engine {
namespace {

using Numbers = std::vector<double>;
using Random = std::mt19937_64;

struct Case {
  int states = 16;
  // dense, sticky, random (with `reach` percent of the moves), band or chain (`reach` to a side).
  std::string shape = "dense";
  int reach = 0;
  std::string family = "gaussian";
  int columns = 1;
  // Default: about 10 ms of the plain kernel's work.
  int64_t steps = 0;
  SequenceOptions options = {};
  StreamOptions stream = {};
  int64_t chunk_steps = 0;
};

Numbers Uniform(Random& random, size_t count, double low, double high) {
  Numbers numbers(count);
  for (double& number : numbers) number = std::uniform_real_distribution(low, high)(random);
  return numbers;
}

Numbers MakeMoves(const Case& c, Random& random) {
  Numbers moves;
  for (int from = 0; from < c.states; ++from) {
    for (int to = 0; to < c.states; ++to) {
      bool possible = true;
      if (c.shape == "random") possible = from == to || static_cast<int>(random() % 100) < c.reach;
      if (c.shape == "band") possible = std::abs(from - to) <= c.reach;
      if (c.shape == "chain") possible = to >= from && to - from <= c.reach;
      const double weight = std::log(std::exponential_distribution()(random) / c.states);
      const double sticky = from == to ? 0 : weight - 4;
      moves.push_back(!possible ? kImpossible : (c.shape == "dense" ? weight : sticky));
    }
  }
  return moves;
}

std::unique_ptr<const Emitter> MakeEmitter(const Case& c, Random& random) {
  const int states = c.states, columns = c.columns;
  const auto table = [&](double low, double high, int times = 1) {
    return Uniform(random, states * columns * times, low, high);
  };
  if (c.family == "flat") return MakeCategorical(states, 4, table(-1.5, -1.2, 4));
  if (c.family == "categorical") return MakeCategorical(states, 40, table(-8, -1, 40));
  if (c.family == "scores") return MakeScores(states, ScoreScale::kProbability);
  if (c.family == "poisson") return MakePoisson(states, columns, table(1, 9));
  if (c.family == "exponential") return MakeExponential(states, columns, table(0.1, 2));
  if (c.family == "gamma") return MakeGamma(states, columns, table(1, 5), table(0.5, 2));
  if (c.family == "bernoulli") return MakeBernoulli(states, columns, table(0.1, 0.9));
  if (c.family == "multinomial") return MakeMultinomial(states, columns, table(0.1, 0.4));
  const int components = c.family == "mixture" ? 4 : 1;
  const Numbers weights(components > 1 ? states * components : 0, 0.25);
  Numbers covariances(c.family == "full" ? states * columns * columns : 0, 0.2);
  for (size_t i = 0; i < covariances.size() / columns; ++i)
    covariances[i * columns + i % columns] = 1;
  return MakeGaussian({states, components, columns, weights, table(0, 4, components),
                       covariances.empty() ? table(0.5, 1.5, components) : Numbers(), covariances});
}

double QuickestSeconds(const std::function<void()>& work) {
  std::chrono::duration<double> best(INFINITY);
  for (int repeat = 0; repeat < 5; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

void Decode(benchmark::State& state, const Case& c) {
  Random random(c.states);
  const Numbers moves = MakeMoves(c, random);
  const auto model = std::make_shared<Model>(
      Numbers(c.states), Numbers(), MakeTransitions(c.states, moves), MakeEmitter(c, random));
  const int64_t steps =
      c.steps > 0 ? c.steps : 64 + 1e7 / (20 + model->step_nanos() + 0.03 * moves.size());
  const Domain& domain = model->emitter().domain(0);
  Numbers values = Uniform(random, steps * model->columns(), 0.01, std::min(domain.highest, 4.0));
  for (double& value : values) value = domain.whole_numbers ? std::round(value) : value;
  values.resize(values.size() + kGroup);
  const ObservationView view{.data = values.data(), .steps = steps, .columns = model->columns()};

  const auto decode = [&] {
    SequenceDecoder decoder(model, c.options);
    const auto score = c.chunk_steps > 0
                           ? bench::DecodeInChunks(model, view, c.stream, c.chunk_steps)
                           : bench::DecodeWhole(decoder, view);
    if (!score.ok()) state.SkipWithError(score.status().ToString().c_str());
  };
  while (state.KeepRunning()) decode();
  state.counters["step"] = {
      static_cast<double>(steps),
      benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert};
  if (steps * model->stride() > 1 << 24) return;

  AlignedDoubles by_source(c.states * model->stride(), kImpossible), by_target = by_source;
  for (size_t i = 0; i < moves.size(); ++i) {
    by_source[i / c.states * model->stride() + i % c.states] = moves[i];
    by_target[i % c.states * model->stride() + i / c.states] = moves[i];
  }
  state.counters["vs_plain"] =
      QuickestSeconds(decode) / QuickestSeconds([&] {
        benchmark::DoNotOptimize(PlainDecode(*model, by_source, by_target, values.data(), steps));
      });
}

// The most cells per second that any dense kernel could do on this core.
void Peak(benchmark::State& state) {
  constexpr int64_t kCells = 1 << 24;
  while (state.KeepRunning()) benchmark::DoNotOptimize(AddAndMax(kCells));
  state.SetItemsProcessed(state.iterations() * kCells);
}

void Add(const std::string& name, const Case& c) {
  benchmark::RegisterBenchmark(name.c_str(), Decode, c)
      ->Unit(benchmark::kMillisecond)
      ->MinTime(0.02);
}

void AddModels() {
  using std::to_string;
  for (const int states :
       {2, 3, 4, 5, 8, 9, 13, 16, 17, 25, 33, 64, 95, 97, 256, 513, 1025, 4096}) {
    const std::string k = "/" + to_string(states);
    Add("states/dense_gaussian" + k, {.states = states, .columns = 4});
    Add("states/dense_flat" + k, {.states = states, .family = "flat"});
    Add("states/sticky_flat" + k, {.states = states, .shape = "sticky", .family = "flat"});
    Add("states/chain" + k, {.states = states, .shape = "chain", .reach = 2});
  }
  for (const int states : {40, 600}) {
    const std::string k = "/" + to_string(states) + "/";
    for (const int reach : {1, 3, 10, 20, 35, 70}) {
      Add("density/random" + k + to_string(reach), {states, "random", reach});
      Add("density/band" + k + to_string(reach), {states, "band", reach});
    }
  }
  for (const int states : {3, 40}) {
    const std::string k = "/" + to_string(states);
    for (const int columns : {1, 2, 13, 39}) {
      Add("columns/diagonal" + k + "/" + to_string(columns),
          {states, "sticky", 0, "gaussian", columns});
      Add("columns/full" + k + "/" + to_string(columns), {states, "sticky", 0, "full", columns});
    }
    for (const char* family :
         {"mixture", "poisson", "exponential", "gamma", "bernoulli", "multinomial"}) {
      Add(std::string("family/") + family + k, {states, "sticky", 0, family, 4});
    }
    Add("family/categorical" + k, {states, "sticky", 0, "categorical"});
    Add("family/scores" + k, {states, "sticky", 0, "scores"});
  }
}

void AddLengthsAndOptions() {
  for (int64_t steps = 1; steps <= 100'000'000; steps *= 10) {
    const std::string t = "/" + std::to_string(steps);
    Add("length/sticky/2" + t, {.states = 2, .shape = "sticky", .steps = steps});
    if (steps > 10'000'000) continue;
    Add("length/chain/24" + t, {.states = 24, .shape = "chain", .reach = 2, .steps = steps});
  }
  // Every step of a chain is forced.
  for (const int states : {3, 24, 100, 1000}) {
    Case c{.states = states, .shape = "chain", .reach = 1, .steps = 10'000'000 / (50 + states)};
    const std::string name = "lag/chain/" + std::to_string(states);
    Add(name + "/whole", c);
    c.chunk_steps = 1000;
    Add(name + "/stream", c);
    c.stream.resumable = true;
    for (const int lag : {0, 20, 500}) {
      c.stream.max_lag_steps = lag;
      Add(name + "/" + std::to_string(lag), c);
    }
  }
  const std::map<std::string, Case> options = {
      {"none", {}},
      {"n_best_10", {.options = {.n_best = 10}}},
      {"confidence", {.options = {.confidence = true}}},
      {"posteriors", {.options = {.posteriors = true}}},
      {"filtered", {.options = {.filtered = true}}},
      {"log_likelihood", {.options = {.log_likelihood = true}}},
      {"chunks_of_1000", {.chunk_steps = 1000}},
      {"chunks_of_1", {.chunk_steps = 1}},
      {"provisional", {.stream = {.provisional = true}, .chunk_steps = 1000}},
      {"max_lag_20", {.stream = {.max_lag_steps = 20}, .chunk_steps = 1000}}};
  for (const int states : {4, 16, 64, 256}) {
    for (auto [name, c] : options) {
      c.states = states, c.shape = "sticky", c.columns = 4;
      Add("options/" + name + "/" + std::to_string(states), c);
    }
  }
}

}  // namespace
}  // namespace viterbi::engine

int main(int argc, char** argv) {
  viterbi::bench::KeepFreedMemory();
  benchmark::RegisterBenchmark("peak/add_and_max", viterbi::engine::Peak);
  viterbi::engine::AddModels();
  viterbi::engine::AddLengthsAndOptions();
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
