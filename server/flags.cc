#include "server/flags.h"

#include <cstdlib>
#include <limits>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/time/time.h"
#include "common/flag_types.h"

namespace viterbi {
namespace {

using service::LogFormat;
using service::LogLevel;

template <typename Count>
void AddCount(CLI::App& app, const std::string& flag, Count& count, int most,
              const std::string& help) {
  app.add_option(flag, count, help)->type_name("N")->check(CLI::Range(1, most).description(""));
}

void AddSize(CLI::App& app, const std::string& flag, size_t& bytes, int64_t least, int64_t most,
             const std::string& help) {
  app.add_option(flag, bytes, help)
      ->type_name("SIZE")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->check(CLI::Range(least, most).description(""));
}

void AddServiceFlags(CLI::App& app, Flags& flags) {
  service::ServerOptions& options = flags.server;
  app.option_defaults()->group("Service");
  app.add_option("--listen", options.listen, "Where to serve; port 0 picks a free one")
      ->type_name("HOST:PORT")
      ->capture_default_str();
  app.add_option("--store", options.registry.store,
                 "An SQLite file, `memory`, or a postgresql:// URL")
      ->capture_default_str();
  app.add_option("--models", options.registry.models_folder,
                 "Serve each NAME.json here, read-only, as version 0")
      ->type_name("DIR");
  app.add_option("--metrics-listen", options.metrics_listen, "Where to serve /metrics")
      ->type_name("HOST:PORT");
  AddChoice(app, "--log-format", flags.log_format,
            {{"text", LogFormat::kText}, {"json", LogFormat::kJson}}, "Default: text");
  AddChoice(app, "--log-level", flags.log_level,
            {{"debug", LogLevel::kDebug},
             {"info", LogLevel::kInfo},
             {"warning", LogLevel::kWarning},
             {"error", LogLevel::kError}},
            "Default: info");
  AddTime(app, "--drain-delay", options.drain_delay, absl::ZeroDuration(),
          "After SIGTERM, serve on for this long as NOT_SERVING. Default: 5s; 0s on loopback");
  AddTime(app, "--drain-grace", options.drain_grace, absl::ZeroDuration(),
          "Then give calls in flight this long to end. Default: 10s");
}

void AddLimitFlags(CLI::App& app, service::ServerOptions& options) {
  constexpr int kMost = std::numeric_limits<int>::max();
  constexpr int64_t kMostBytes = int64_t{1} << 60;
  app.option_defaults()->group("Limits");
  AddCount(app, "--workers", options.workers, 1024,
           "Decoding threads. Default: the CPUs available");
  AddSize(app, "--max-memory", options.max_memory_bytes, 4 << 20, kMostBytes,
          "For models, requests, trellises and replies. Default: 3/4 of the memory available");
  AddSize(app, "--max-message-size", options.max_message_bytes, 1, kMost,
          "The largest request: under 2GiB, and at most 1/3 of --max-memory. Default: 256MiB");
  AddSize(app, "--max-stream-memory", options.max_stream_bytes, 1, kMostBytes,
          "For one stream's unsettled steps and constraints. Default: 1/4 of --max-memory, 1GiB at "
          "most");
  AddCount(app, "--max-states", options.registry.limits.max_states, kMost,
           "States in one model. Default: " + std::to_string(options.registry.limits.max_states));
  AddCount(app, "--max-models", options.registry.max_models, kMost,
           "Stored model versions. Default: " + std::to_string(options.registry.max_models));
  AddCount(app, "--max-connections", options.max_connections, kMost,
           "Open connections. Default: 4 for each MiB of --max-memory, from 256 to 25000");
  AddCount(app, "--max-streams", options.max_streams, kMost,
           "Open streams. Default: " + std::to_string(options.max_streams));
  AddCount(app, "--max-queue", options.max_queue, kMost,
           "Calls waiting for the workers or running on them. Default: 128 a worker");
  AddTime(
      app, "--idle-timeout", options.idle_timeout, absl::Milliseconds(1),
      "End a call that waits this long for a message to arrive or be read, and close a connection "
      "with no calls. Default: 10m");
}

void AddSecurityFlags(CLI::App& app, service::ServerOptions& options) {
  app.option_defaults()->group("Security");
  const auto add_file = [&app](const char* flag, std::string& path, const char* help) {
    return app.add_option(flag, path, help)->type_name("FILE");
  };
  CLI::Option* certificate = add_file("--tls-cert", options.tls.certificate,
                                      "Serve TLS with this PEM chain, reloaded on change");
  certificate->needs(add_file("--tls-key", options.tls.key, "Its private key")->needs(certificate));
  add_file("--tls-client-ca", options.tls.client_ca, "Require client certificates from these CAs")
      ->needs(certificate);
  add_file("--token-file", options.decode_tokens.file,
           "Tokens that may decode and read models, one to a line; or set VITERBI_TOKEN");
  add_file("--admin-token-file", options.admin_tokens.file,
           "Tokens that may also change models; or set VITERBI_ADMIN_TOKEN");
  app.add_flag("--allow-unauthenticated", options.allow_unauthenticated,
               "Serve beyond loopback with no tokens and no client certificates");
  // These have no flags, since anyone on the machine can read a command line.
  if (const char* token = std::getenv("VITERBI_TOKEN")) options.decode_tokens.value = token;
  if (const char* token = std::getenv("VITERBI_ADMIN_TOKEN")) options.admin_tokens.value = token;
}

void AddFlags(CLI::App& app, Flags& flags) {
  AddServiceFlags(app, flags);
  AddLimitFlags(app, flags.server);
  AddSecurityFlags(app, flags.server);
  for (CLI::Option* option : app.get_options()) {
    if (option != app.get_help_ptr()) GiveVariable(*option);
  }
  app.option_defaults()->group("Options");
  app.set_version_flag("--version", VITERBI_VERSION);
  app.footer("A SIZE is like 64MiB or 2GB, and a TIME like 500ms, 30s or 10m.");
}

// CLI11 would quote every stray argument, and one may be a token or hold a password.
std::string DescribeBadUsage(const CLI::App* app, const CLI::Error& error) {
  if (dynamic_cast<const CLI::ExtrasError*>(&error) == nullptr) {
    return CLI::FailureMessage::simple(app, error);
  }
  std::string fault = "An argument follows no flag";
  for (const std::string& argument : app->remaining()) {
    if (argument.starts_with("--")) {
      fault = "There is no flag " + argument.substr(0, argument.find('='));
      break;
    }
  }
  return fault + "\nRun with --help for more information.\n";
}

}  // namespace

std::optional<int> ReadFlags(int argc, char** argv, Flags& flags) {
  constexpr int kBadUsage = 2;
  CLI::App app("Decodes hidden Markov models over gRPC.", "viterbi-server");
  AddFlags(app, flags);
  app.failure_message(DescribeBadUsage);
  try {
    app.parse(argc, argv);
    CheckVariables(app);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  return std::nullopt;
}

}  // namespace viterbi
