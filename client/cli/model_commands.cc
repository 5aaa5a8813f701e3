#include "client/cli/model_commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "absl/time/time.h"
#include "client/cli/input/source.h"
#include "client/cli/model_reference.h"
#include "client/cli/stdout.h"
#include "common/status_macros.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

absl::StatusOr<std::string> ReadModelFile(const std::string& path, size_t max_bytes) {
  VITERBI_ASSIGN_OR_RETURN(const auto source, Source::Open(path));
  source->BeginText();
  if (source->FillTo(max_bytes + 1)) {
    return absl::ResourceExhaustedError(
        fmt::format("larger than the server's --max-message-size of {} bytes", max_bytes));
  }
  VITERBI_RETURN_IF_ERROR(source->status());
  if (!IsUtf8(source->buffered())) return absl::InvalidArgumentError("not UTF-8; save it as UTF-8");
  return std::string(source->buffered());
}

absl::StatusOr<v1::GetModelResponse> Get(const client::Client& client, const std::string& model,
                                         v1::ModelView view) {
  VITERBI_ASSIGN_OR_RETURN(const v1::GetModelRequest request, ParseModelReference(model, view));
  return client.GetModel(request);
}

absl::Status CheckName(const std::string& name) {
  return IsUtf8(name) ? absl::OkStatus()
                      : absl::InvalidArgumentError(Quoted(name) + " is not a model's name");
}

std::string Created(const v1::ModelInfo& info) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(info.create_time().seconds()),
                          absl::UTCTimeZone());
}

std::string Listed(const google::protobuf::RepeatedPtrField<std::string>& names) {
  constexpr int kShown = 50;
  std::string text;
  for (int i = 0; i < std::min(names.size(), kShown); ++i) {
    text += (i > 0 ? ", " : "") + EscapeCell(names[i]);
  }
  return names.size() > kShown ? fmt::format("{} and {} more", text, names.size() - kShown) : text;
}

}  // namespace

absl::Status RunRegister(const client::Client& client, const std::string& name,
                         const std::string& path) {
  VITERBI_RETURN_IF_ERROR(CheckName(name));
  VITERBI_ASSIGN_OR_RETURN(const v1::GetLimitsResponse limits, client.GetLimits());
  const absl::StatusOr<std::string> text = ReadModelFile(path, limits.max_message_bytes());
  if (!text.ok()) return InFile(path, text.status());
  const absl::StatusOr<v1::RegisterModelResponse> reply = client.RegisterModel(name, *text);
  if (absl::IsInvalidArgument(reply.status())) return InFile(path, reply.status());
  VITERBI_RETURN_IF_ERROR(reply.status());
  return Print(fmt::format("{} {}@{} {}\n", reply->created() ? "registered" : "unchanged",
                           EscapeCell(reply->info().name()), reply->info().version(),
                           EscapeCell(reply->info().digest())));
}

absl::Status RunList(const client::Client& client, const std::string& name) {
  VITERBI_RETURN_IF_ERROR(CheckName(name));
  VITERBI_ASSIGN_OR_RETURN(const std::vector<v1::ModelInfo> models, client.ListModels(name));
  size_t width = 4;
  for (const v1::ModelInfo& info : models) width = std::max(width, info.name().size());
  constexpr std::string_view kRow = "{:<{}}  {:>7}  {:>7}  {:<16}  {:>7}  {}\n";
  std::string table =
      fmt::format(kRow, "NAME", width, "VERSION", "STATES", "EMISSION", "COLUMNS", "CREATED");
  for (const v1::ModelInfo& info : models) {
    table += fmt::format(kRow, EscapeCell(info.name()), width, info.version(), info.state_count(),
                         EscapeCell(info.emission()), info.column_count(), Created(info));
  }
  return Print(table);
}

absl::Status RunShow(const client::Client& client, const std::string& model) {
  VITERBI_ASSIGN_OR_RETURN(const v1::GetModelResponse reply,
                           Get(client, model, v1::MODEL_VIEW_NAMES));
  const v1::ModelInfo& info = reply.info();
  const v1::ModelNames& names = reply.names();
  std::string text;
  const auto add = [&](std::string_view key, const std::string& value) {
    if (!value.empty()) text += fmt::format("{:<17}{}\n", key, value);
  };
  const auto counted = [](int count, const auto& list) {
    if (count == 0) return std::string();
    return list.empty() ? std::to_string(count) : fmt::format("{}: {}", count, Listed(list));
  };
  add("name", EscapeCell(info.name()));
  add("version", std::to_string(info.version()));
  add("digest", EscapeCell(info.digest()));
  add("created", Created(info));
  add("states", counted(info.state_count(), names.states()));
  add("labels", Listed(names.labels()));
  add("emission", EscapeCell(info.emission()));
  add("columns", counted(info.column_count(), names.features()));
  add("symbols", counted(info.symbol_count(), names.symbols()));
  add("unknown symbol", EscapeCell(names.unknown_symbol()));
  add("missing symbols", Listed(names.missing_symbols()));
  return Print(text);
}

absl::Status RunExport(const client::Client& client, const std::string& model) {
  VITERBI_ASSIGN_OR_RETURN(v1::GetModelResponse reply, Get(client, model, v1::MODEL_VIEW_FILE));
  if (!reply.model_file().ends_with('\n')) reply.mutable_model_file()->push_back('\n');
  return Print(reply.model_file());
}

absl::Status RunDelete(const client::Client& client, const std::string& model) {
  VITERBI_ASSIGN_OR_RETURN(v1::GetModelRequest wanted,
                           ParseModelReference(model, v1::MODEL_VIEW_NAMES));
  if (!wanted.digest().empty()) {
    VITERBI_ASSIGN_OR_RETURN(const v1::GetModelResponse found, client.GetModel(wanted));
    wanted.set_version(found.info().version());
  }
  v1::DeleteModelRequest request;
  request.set_name(wanted.name());
  if (wanted.has_version()) request.set_version(wanted.version());
  VITERBI_ASSIGN_OR_RETURN(const v1::DeleteModelResponse reply, client.DeleteModel(request));
  return Print(fmt::format("deleted {} version{} of {}\n", reply.deleted_count(),
                           reply.deleted_count() == 1 ? "" : "s", EscapeCell(wanted.name())));
}

absl::Status RunHealth(const client::Client& client) {
  VITERBI_RETURN_IF_ERROR(client.CheckHealth());
  return Print("SERVING\n");
}

}  // namespace viterbi::cli
