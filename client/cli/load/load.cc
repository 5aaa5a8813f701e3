#include "client/cli/load/load.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <utility>

#include "absl/strings/str_split.h"
#include "client/cli/load/plot.h"
#include "client/cli/load/report.h"
#include "client/cli/load/run.h"
#include "client/cli/load/workload.h"
#include "client/cli/stdout.h"
#include "client/cli/svg.h"
#include "common/status_macros.h"

namespace viterbi::cli::load {
namespace {

constexpr int kDefaultConcurrency = 8;
// For a sweep or an open loop, where concurrency is only a ceiling.
constexpr int kDefaultMaxConcurrency = 1024;

std::atomic<bool> interrupted = false;

// The first Ctrl-C ends the test with a report; the second ends the program.
void OnInterrupt(int signal) {
  interrupted = true;
  std::signal(signal, SIG_DFL);
}

// One for each address of "A:1,B:2". In gRPC's own "ipv4:" and "ipv6:" forms the commas are gRPC's.
std::vector<client::ClientOptions> EachServer(const client::ClientOptions& connection) {
  if (connection.address.starts_with("ipv4:") || connection.address.starts_with("ipv6:")) {
    return {connection};
  }
  std::vector<client::ClientOptions> servers;
  for (const absl::string_view address : absl::StrSplit(connection.address, ',')) {
    servers.emplace_back(connection).address = static_cast<std::string>(address);
  }
  return servers;
}

std::vector<Measurement> Measure(const Connections& connections,
                                 const std::shared_ptr<const Workload>& workload,
                                 const LoadOptions& options) {
  const bool on_terminal = isatty(STDERR_FILENO);
  const auto show = [&](const std::string& line) {
    if (on_terminal) fmt::print(stderr, "\r{}\033[K", line);
  };
  const Observer observer = [&](const Measurement& so_far) {
    show(ProgressLine(so_far, options.rpc));
    return !interrupted;
  };

  const int at_least = connections.size();
  const bool ceiling = options.rate ? options.rpc != Rpc::kStream : options.sweep;
  const int concurrency = options.concurrency.value_or(
      std::max(ceiling ? kDefaultMaxConcurrency : kDefaultConcurrency, at_least));
  std::optional<Level> level = Level{concurrency, options.rate};
  if (options.sweep && !options.rate) level->concurrency = std::min(at_least, concurrency);

  std::vector<Measurement> runs;
  std::signal(SIGINT, OnInterrupt);
  while (level) {
    runs.push_back(Run(connections, workload, options, *level, observer));
    level = options.sweep && !interrupted ? NextLevel(runs, concurrency) : std::nullopt;
  }
  show("");
  return runs;
}

std::vector<std::string> Misses(const Report& report, const LoadOptions& options) {
  std::vector<std::string> misses;
  int64_t wrong = 0;
  for (const Measurement& run : report.runs) wrong += run.wrong_answers;
  if (wrong > 0) misses.push_back(fmt::format("{} answers were wrong", Figure(wrong)));

  const Measurement& run = report.headline();
  if (run.latency.count() == 0) misses.emplace_back("no request succeeded");
  if (options.max_p99) {
    const double p99 = run.latency.QuantileMs(0.99);
    const double bound = std::chrono::duration<double, std::milli>(*options.max_p99).count();
    if (p99 > bound) {
      misses.push_back(fmt::format("p99 is {} ms, over --max-p99 of {} ms", Figure(p99), bound));
    }
  }
  if (options.max_error_rate && run.ErrorRate() > *options.max_error_rate) {
    misses.push_back(fmt::format("{} of {} requests failed, over --max-error-rate of {}",
                                 Figure(run.errors()), Figure(run.requests()),
                                 *options.max_error_rate));
  }
  return misses;
}

}  // namespace

absl::StatusOr<bool> RunLoad(const client::ClientOptions& connection, const LoadOptions& options) {
  const std::vector<client::ClientOptions> servers = EachServer(connection);
  VITERBI_ASSIGN_OR_RETURN(const Connections connections,
                           OpenConnections(servers, options.connections));
  VITERBI_ASSIGN_OR_RETURN(const client::Client client, client::Client::Create(servers[0]));
  VITERBI_ASSIGN_OR_RETURN(Workload workload, PrepareWorkload(client, options));
  const bool plots = !options.plot_file.empty();
  if (plots) VITERBI_RETURN_IF_ERROR(CheckWritable(options.plot_file));

  Report report{workload.model, options.rpc, {}, std::nullopt};
  report.runs = Measure(connections, std::make_shared<Workload>(std::move(workload)), options);
  if (options.sweep) report.saturation = FindSaturation(report.runs);

  VITERBI_RETURN_IF_ERROR(Print(options.json ? JsonReport(report) : TextReport(report)));
  if (plots) VITERBI_RETURN_IF_ERROR(SavePlot(options.plot_file, LatencyPlot(report)));
  const std::vector<std::string> misses = Misses(report, options);
  for (const std::string& miss : misses) Tell(miss);
  return misses.empty();
}

}  // namespace viterbi::cli::load
