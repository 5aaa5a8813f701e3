#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "client/cli/load/workload.h"

namespace grpc {
class CompletionQueue;
}
namespace viterbi::client {
class Connection;
}

namespace viterbi::cli::load {

// One simulated user, with at most one request in flight. It has at most one gRPC operation
// outstanding, whose tag is the caller itself, so it passes between threads without a lock.
class Caller {
 public:
  struct Outcome {
    absl::Status status;
    int64_t steps = 0;
  };

  // `index` spreads the callers over the workload's scripts. `connection` and `queue` must outlive
  // the caller.
  static std::unique_ptr<Caller> Make(std::shared_ptr<const Workload> workload, size_t index,
                                      const client::Connection& connection,
                                      grpc::CompletionQueue& queue);
  virtual ~Caller() = default;

  // Starts the next request.
  virtual void Send() = 0;
  // Ends a stream part-way, as a request of no steps. False if none is open.
  virtual bool Leave() { return false; }
  // Takes the result of the outstanding operation. Gives an outcome once the request is over.
  virtual std::optional<Outcome> Continue(bool ok) = 0;
  // Makes the request in flight end soon.
  virtual void Cancel() = 0;

  // When the request in flight was meant to be sent.
  Clock::time_point due;
};

}  // namespace viterbi::cli::load
