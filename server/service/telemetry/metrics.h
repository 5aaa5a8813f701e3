#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/service/listen_address.h"
#include "server/service/methods.h"

namespace viterbi::service {

// The server's Prometheus metrics. Any number of threads may record. Until Serve is called,
// recording does nothing.
class Metrics {
 public:
  // One value of the `model` label.
  struct ModelSeries;

  // A value that is read at each scrape. A name that ends in _total is a counter.
  struct Gauge {
    std::string name;
    std::string help;
    double value;
  };

  Metrics();
  ~Metrics();

  // Answers GET /metrics, and returns the port. Call it before anything records.
  absl::StatusOr<int> Serve(const ListenAddress& address,
                            std::function<std::vector<Gauge>()> gauges);

  // Give only the names of models that exist, so that callers cannot multiply the series. Past 200
  // names, the rest share one.
  ModelSeries* ForModel(const std::string& name);

  // `model` is null if the call reached none.
  void RecordCall(const Method& method, ModelSeries* model, absl::StatusCode code);
  void RecordSteps(ModelSeries* model, int64_t steps);
  // For one call, or one chunk of a stream.
  void RecordTimes(const Method& method, std::chrono::duration<double> queue,
                   std::chrono::duration<double> compute);
  void RecordUnsettledSteps(int64_t steps);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace viterbi::service
