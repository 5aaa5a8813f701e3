#include "server/service/telemetry/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <array>
#include <exception>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <utility>

namespace viterbi::service {
namespace {

constexpr size_t kMaxModelLabels = 200;
constexpr size_t kStatusCodes = 17;

size_t IndexOf(const Method& method) { return &method - AllMethods().data(); }

class Gauges final : public prometheus::Collectable {
 public:
  explicit Gauges(std::function<std::vector<Metrics::Gauge>()> read) : read_(std::move(read)) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    std::vector<prometheus::MetricFamily> families;
    for (const auto& [name, help, value] : read_()) {
      prometheus::ClientMetric metric;
      metric.counter.value = metric.gauge.value = value;
      using Type = prometheus::MetricType;
      families.push_back(
          {name, help, name.ends_with("_total") ? Type::Counter : Type::Gauge, {metric}});
    }
    return families;
  }

 private:
  std::function<std::vector<Metrics::Gauge>()> read_;
};

}  // namespace

// Finding a series by its labels costs more than a tiny decode, so each is looked up once.
struct Metrics::ModelSeries {
  std::string label;
  prometheus::Counter* steps = nullptr;
  // By method and status code; null until first used.
  std::vector<std::array<prometheus::Counter*, kStatusCodes>> calls{AllMethods().size()};
};

struct Metrics::State {
  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  prometheus::Family<prometheus::Counter>& calls =
      prometheus::BuildCounter()
          .Name("viterbi_calls_total")
          .Help("Calls that have ended, by method, model and status code.")
          .Register(*registry);
  prometheus::Family<prometheus::Counter>& steps = prometheus::BuildCounter()
                                                       .Name("viterbi_steps_total")
                                                       .Help("Steps decoded, by model.")
                                                       .Register(*registry);
  // By method; null for probes.
  std::vector<prometheus::Histogram*> queue_seconds =
      TimeHistograms("viterbi_queue_seconds", "Time that a call or a chunk waited for a thread.");
  std::vector<prometheus::Histogram*> compute_seconds =
      TimeHistograms("viterbi_compute_seconds", "Time that a call or a chunk was worked on.");
  prometheus::Histogram& unsettled_steps =
      prometheus::BuildHistogram()
          .Name("viterbi_unsettled_steps")
          .Help("Steps of a stream that are not yet settled, after each chunk.")
          .Register(*registry)
          .Add({}, std::vector<double>{0, 1, 3, 10, 30, 100, 300, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8});

  // Guards `models` and the `calls` of every series.
  std::mutex mutex;
  std::unordered_map<std::string, ModelSeries> models;
  ModelSeries no_model;

  std::shared_ptr<Gauges> gauges;
  std::unique_ptr<prometheus::Exposer> exposer;

  std::vector<prometheus::Histogram*> TimeHistograms(const char* name, const char* help) const {
    const std::vector<double> bounds = {1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03,
                                        0.1,  0.3,  1,    3,    10,   30,   100};
    auto& family = prometheus::BuildHistogram().Name(name).Help(help).Register(*registry);
    std::vector<prometheus::Histogram*> histograms;
    for (const Method& method : AllMethods()) {
      const prometheus::Labels labels = {{"rpc", std::string(method.name())}};
      histograms.push_back(method.kind == CallKind::kProbe ? nullptr : &family.Add(labels, bounds));
    }
    return histograms;
  }
};

Metrics::Metrics() = default;

Metrics::~Metrics() {
  if (state_ == nullptr) return;
  // Stopping the HTTP server would hold up the exit for 2 s. It is left with nothing to read.
  state_->exposer->RemoveCollectable(state_->gauges);
  state_->exposer->RemoveCollectable(state_->registry);
  std::thread([exposer = std::move(state_->exposer)] {}).detach();
}

absl::StatusOr<int> Metrics::Serve(const ListenAddress& address,
                                   std::function<std::vector<Gauge>()> gauges) {
  auto state = std::make_unique<State>();
  state->gauges = std::make_shared<Gauges>(std::move(gauges));
  try {
    state->exposer = std::make_unique<prometheus::Exposer>(std::vector<std::string>{
        "listening_ports", address.ToString(), "num_threads", "2", "request_timeout_ms", "5000"});
  } catch (const std::exception&) {
    return absl::UnavailableError("--metrics-listen: cannot listen on " + address.ToString() +
                                  "; is the port in use?");
  }
  state->exposer->RegisterCollectable(state->registry);
  state->exposer->RegisterCollectable(state->gauges);
  state_ = std::move(state);
  return state_->exposer->GetListeningPorts().front();
}

Metrics::ModelSeries* Metrics::ForModel(const std::string& name) {
  if (state_ == nullptr) return nullptr;
  const std::lock_guard lock(state_->mutex);
  if (const auto found = state_->models.find(name); found != state_->models.end()) {
    return &found->second;
  }
  // No model's name can hold brackets.
  const std::string label = state_->models.size() < kMaxModelLabels ? name : "(other)";
  ModelSeries& series = state_->models[label];
  if (series.steps == nullptr) {
    series.label = label;
    series.steps = &state_->steps.Add({{"model", label}});
  }
  return &series;
}

void Metrics::RecordCall(const Method& method, ModelSeries* model, absl::StatusCode code) {
  if (state_ == nullptr) return;
  ModelSeries& series = model == nullptr ? state_->no_model : *model;
  const std::lock_guard lock(state_->mutex);
  prometheus::Counter*& counter = series.calls[IndexOf(method)].at(static_cast<size_t>(code));
  if (counter == nullptr) {
    counter = &state_->calls.Add({{"rpc", std::string(method.name())},
                                  {"model", series.label},
                                  {"code", absl::StatusCodeToString(code)}});
  }
  counter->Increment();
}

void Metrics::RecordSteps(ModelSeries* model, int64_t steps) {
  if (state_ != nullptr) model->steps->Increment(static_cast<double>(steps));
}

void Metrics::RecordTimes(const Method& method, std::chrono::duration<double> queue,
                          std::chrono::duration<double> compute) {
  if (state_ == nullptr || method.kind == CallKind::kProbe) return;
  state_->queue_seconds[IndexOf(method)]->Observe(queue.count());
  state_->compute_seconds[IndexOf(method)]->Observe(compute.count());
}

void Metrics::RecordUnsettledSteps(int64_t steps) {
  if (state_ != nullptr) state_->unsettled_steps.Observe(static_cast<double>(steps));
}

}  // namespace viterbi::service
