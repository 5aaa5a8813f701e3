// viterbi-server: signals and wiring.

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <string>

#include "absl/time/time.h"
#include "server/flags.h"
#include "server/service/telemetry/log.h"
#include "server/transport/grpc/server.h"

namespace viterbi {
namespace {

using service::Log;
using service::LogLevel;

constexpr int kFailure = 1;
constexpr auto kReloadInterval = std::chrono::milliseconds(250);

// Call before any thread starts, so that all inherit it and only AwaitSignal sees these.
sigset_t BlockStopSignals() {
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTERM);
  sigaddset(&stop, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  return stop;
}

// Returns the signal, or -1 if none came in time.
int AwaitSignal(const sigset_t& signals, std::chrono::nanoseconds time) {
  const timespec timeout = absl::ToTimespec(absl::FromChrono(time));
  return sigtimedwait(&signals, nullptr, &timeout);
}

// Until a signal in `stop` comes. Another one cuts the drain short.
int Serve(const service::ServerOptions& options, const sigset_t& stop) {
  auto server = grpc_transport::Server::Start(options);
  if (!server.ok()) {
    Log(LogLevel::kError, static_cast<std::string>(server.status().message()));
    return kFailure;
  }
  int signal = 0;
  while ((signal = AwaitSignal(stop, kReloadInterval)) < 0) (*server)->ReloadSecrets();

  bool hurry = false;
  const auto pause = [&](std::chrono::nanoseconds time) {
    hurry = hurry || AwaitSignal(stop, time) > 0;
    return hurry;
  };
  // Ctrl-C comes from a person, who has no proxy to warn.
  (*server)->AnnounceShutdown([&](auto time) { return signal == SIGINT || pause(time); });
  if (!(*server)->Drain(pause)) {
    Log(LogLevel::kError, "stopping without the calls that are stuck in the store");
    service::StopLogging();
    std::_Exit(kFailure);
  }
  (*server)->Stop();
  return 0;
}

}  // namespace
}  // namespace viterbi

int main(int argc, char** argv) {
  viterbi::Flags flags;
  if (const auto code = viterbi::ReadFlags(argc, argv, flags)) return *code;

  const sigset_t stop = viterbi::BlockStopSignals();
  // A closed log pipe or a file at its size limit is an error to report, not a reason to die.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  viterbi::service::StartLogging(flags.log_format, flags.log_level);
  const int code = viterbi::Serve(flags.server, stop);
  viterbi::service::StopLogging();
  return code;
}
