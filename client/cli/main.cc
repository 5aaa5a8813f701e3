#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <string>
#include <vector>

#include "client/cli/decode/decode.h"
#include "client/cli/decode/flags.h"
#include "client/cli/flag_types.h"
#include "client/cli/load/flags.h"
#include "client/cli/load/load.h"
#include "client/cli/model_commands.h"
#include "client/cli/stdout.h"
#include "common/text.h"
#include "viterbi/client/client.h"

namespace viterbi::cli {
namespace {

enum ExitCode {
  kSuccess = 0,
  kOtherFailure = 1,
  kUsage = 2,
  kBadInput = 3,
  kNotFound = 4,
  kNoPath = 5,
  kUnavailable = 6,
  kLimit = 7,
  kLoadTestFailed = 8,
  kDenied = 9,
};

constexpr char kFooter[] = R"(Each flag can be set by the variable shown beside it.

Exit codes:
  0 success             4 no such model         7 a limit, or overload
  1 any other failure   5 no path exists        8 a load test missed a bound
  2 bad flags           6 no server, or late    9 not authenticated or not allowed
  3 bad file or model)";

int Report(const absl::Status& status) {
  if (status.ok()) return kSuccess;
  Tell(MessageOf(status));
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return kBadInput;
    case absl::StatusCode::kNotFound:
      return kNotFound;
    case absl::StatusCode::kFailedPrecondition:
      return kNoPath;
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kDeadlineExceeded:
      return kUnavailable;
    case absl::StatusCode::kResourceExhausted:
      return kLimit;
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return kDenied;
    default:
      return kOtherFailure;
  }
}

void AddConnectionFlags(CLI::App& app, client::ClientOptions& options) {
  app.option_defaults()->group("Connection");
  app.add_option("--server", options.address, "Default: " + options.address)
      ->type_name("HOST:PORT");
  app.add_flag("--tls", options.tls, "Encrypt, and check the server against the system's roots");
  const auto add_file = [&](const char* flag, std::string& path, const char* help) {
    app.add_option(flag, path, help)->type_name("FILE");
  };
  add_file("--tls-ca", options.tls_ca_file, "Trust these PEM roots instead; implies --tls");
  add_file("--tls-cert", options.tls_cert_file, "This client's PEM certificate, for mutual TLS");
  add_file("--tls-key", options.tls_key_file, "Its key");
  add_file("--token-file", options.token_file, "A bearer token; or put the token in VITERBI_TOKEN");
  app.add_flag("--allow-cleartext-token", options.allow_cleartext_token,
               "Send the token without TLS even to another machine");
  AddTime(app, "--timeout", options.timeout, absl::Milliseconds(1),
          "The deadline of each call but a stream, such as 30s. Default: none");
  AddTime(app, "--resume-timeout", options.resume_timeout, absl::ZeroDuration(),
          "How long a broken stream tries to reconnect; 0 for not at all. Default: 1m");
  app.option_defaults()->group("Options");
  // It has no flag, because other users can read a process's arguments.
  if (const char* token = std::getenv("VITERBI_TOKEN")) options.token = token;
}

// CLI11 does not wrap help text.
std::string Wrapped(std::string text) {
  constexpr size_t kWidth = 70;
  for (size_t line = 0; line + kWidth < text.size();) {
    const size_t space = text.rfind(' ', line + kWidth);
    if (space == std::string::npos || space < line) break;
    text[space] = '\n';
    line = space + 1;
  }
  return text;
}

// Wraps each flag's help, and gives it a variable.
void FinishFlags(CLI::App& app) {
  for (CLI::Option* option : app.get_options()) {
    option->description(Wrapped(option->get_description()));
    if (option->get_lnames().empty() || option == app.get_help_ptr() ||
        option == app.get_version_ptr()) {
      continue;
    }
    GiveVariable(*option);
  }
}

std::string Explain(const CLI::ParseError& error, const CLI::App& app) {
  const std::vector<std::string> unknown = app.remaining(/*recurse=*/true);
  // CLI11's own message would repeat the secret.
  if (std::ranges::any_of(unknown, [](auto& word) { return word.starts_with("--token"); })) {
    return "there is no --token; use --token-file, or put the token in VITERBI_TOKEN";
  }
  if (app.get_subcommands().empty() && !unknown.empty()) {
    return Quoted(unknown[0]) + " is not a command";
  }
  return error.what();
}

int Main(int argc, char** argv) {
  CLI::App app("Decodes hidden Markov models with a viterbi-server.", "viterbi");
  app.set_version_flag("--version", "viterbi " VITERBI_VERSION);
  app.require_subcommand(1)->fallthrough();
  client::ClientOptions connection;
  AddConnectionFlags(app, connection);

  std::string name;
  std::string file;
  std::function<absl::Status(const client::Client&)> run;
  const auto add_command = [&](const char* command, const char* help, auto action) {
    return app.add_subcommand(command, help)->callback([&run, action] { run = action; });
  };
  const auto add_model_command = [&](const char* command, const char* help, auto action) {
    return add_command(command, help,
                       [&name, action](const auto& client) { return action(client, name); })
        ->add_option("NAME", name, "NAME, NAME@VERSION or NAME@sha256:DIGEST");
  };

  DecodeOptions decode;
  CLI::App* decode_command =
      add_command("decode", "Find the most likely states for a file or a live pipe",
                  [&](const auto& client) { return RunDecode(client, decode); });
  AddDecodeFlags(*decode_command, decode);
  CLI::App* register_command =
      add_command("register", "Store a model file as the next version of NAME",
                  [&](const auto& client) { return RunRegister(client, name, file); });
  register_command->add_option("NAME", name, "Letters, digits, '_', '-' and '.'")->required();
  register_command->add_option("MODEL.json", file, "Gzipped or not; - for stdin")->required();
  add_model_command("list", "List the models, or the versions of one", RunList)
      ->description("List this model's versions");
  add_model_command("show", "Describe a model", RunShow)->required();
  add_model_command("export", "Print a model's file", RunExport)->required();
  add_model_command("delete", "Delete one version of a model, or all", RunDelete)->required();
  add_command("health", "Succeed if the server is serving", RunHealth);
  load::LoadOptions load_options;
  CLI::App* load_command = app.add_subcommand("load", "Measure a server's throughput and latency");
  load::AddLoadFlags(*load_command, load_options);

  for (CLI::App* command : app.get_subcommands({})) {
    command->footer("`viterbi --help` lists the connection flags and the exit codes.");
    // Only once it is chosen, or VITERBI_FORMAT=bed would be an error in `load`'s flags.
    command->preparse_callback([command](size_t) { FinishFlags(*command); });
  }
  app.footer(kFooter);
  FinishFlags(app);
  try {
    app.parse(argc, argv);
    CheckVariables(app);
    if (const std::string clash = ReconcileFlags(decode); !clash.empty())
      throw CLI::ValidationError(clash);
  } catch (const CLI::CallForVersion& version) {
    if (app.get_subcommands().empty()) return app.exit(version);
    Tell("--version is the program's; give a model's as NAME@VERSION");
    return kUsage;
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    Tell(Explain(error, app) + " (see --help)");
    return kUsage;
  }

  if (load_command->parsed()) {
    const absl::StatusOr<bool> passed = load::RunLoad(connection, load_options);
    return passed.value_or(true) ? Report(passed.status()) : kLoadTestFailed;
  }
  decode.resumable = connection.resume_timeout.count() > 0;
  const absl::StatusOr<client::Client> client = client::Client::Create(connection);
  if (client.ok()) return Report(run(*client));
  Tell(MessageOf(client.status()));
  return kUsage;
}

}  // namespace
}  // namespace viterbi::cli

int main(int argc, char** argv) {
  // `viterbi decode | head` ends quietly, whatever our parent made of the signal.
  std::signal(SIGPIPE, SIG_DFL);
  const int code = viterbi::cli::Main(argc, argv);
  std::cout.flush();
  std::fflush(nullptr);
  std::_Exit(code);  // See RunDecode.
}
