#include <string>

#include "server/convert/model/schema.h"
#include "server/service/call.h"
#include "server/service/handlers/common.h"
#include "server/service/methods.h"
#include "server/service/telemetry/log.h"

namespace viterbi::service {
namespace {

using scheduler::Task;

// Reads a request, answers it with `ask` on one of `threads`, and replies.
template <typename Request, typename Ask>
Task<> AskRegistry(Call& call, scheduler::WorkerPool& threads, Ask ask) {
  ArenaMessage<Request> request(&call.memory());
  VITERBI_CO_RETURN_IF_ERROR(co_await call.Receive(request));
  VITERBI_CO_RETURN_IF_ERROR(call.admission().EnterStoreQueue());
  VITERBI_CO_RETURN_IF_ERROR(co_await call.work().BlockOn(threads));
  Reservation reply_memory(&call.memory());
  const auto response = ask(request.message, reply_memory);
  if (!response.ok()) co_return response.status();
  co_return co_await call.Reply(*response);
}

}  // namespace

Task<absl::StatusOr<registry::ModelHandle>> FindModel(Call& call, registry::ModelKey key) {
  registry::Registry& registry = *call.state().registry;
  absl::StatusOr<registry::ModelHandle> model = registry.FindLoaded(key);
  if (*model == nullptr) {
    VITERBI_CO_RETURN_IF_ERROR(call.admission().EnterStoreQueue());
    VITERBI_CO_RETURN_IF_ERROR(co_await call.work().BlockOn(call.state().lookups));
    model = registry.Load(key);
    call.admission().LeaveStoreQueue();
  }
  if (model.ok()) {
    call.set_model((*model)->info.name());
    call.memory().set_pinned_bytes((*model)->compiled.memory.bytes());
  }
  co_return model;
}

Task<> HandleRegisterModel(Call& call) {
  return AskRegistry<v1::RegisterModelRequest>(
      call, call.state().changes, [&call](const auto& request, auto& /*reply_memory*/) {
        auto response = call.state().registry->Register(request, &call.memory());
        if (response.ok() && response->created()) {
          Log(LogLevel::kInfo, "registered a model",
              {{"model", response->info().name()},
               {"version", std::to_string(response->info().version())},
               {"digest", response->info().digest()},
               {"peer", call.peer()}});
        }
        return response;
      });
}

Task<> HandleGetModel(Call& call) {
  return AskRegistry<v1::GetModelRequest>(
      call, call.state().lookups, [&call](const auto& request, auto& reply_memory) {
        return call.state().registry->Get(request, reply_memory);
      });
}

Task<> HandleMatchColumns(Call& call) {
  return AskRegistry<v1::MatchColumnsRequest>(
      call, call.state().lookups,
      [&call](const auto& request, auto& memory) -> absl::StatusOr<v1::MatchColumnsResponse> {
        VITERBI_ASSIGN_OR_RETURN(const auto model, call.state().registry->Load(KeyOf(request)));
        VITERBI_ASSIGN_OR_RETURN(auto response,
                                 convert::MatchColumns(model->compiled, request, memory));
        response.set_digest(model->info.digest());
        return response;
      });
}

Task<> HandleListModels(Call& call) {
  return AskRegistry<v1::ListModelsRequest>(call, call.state().lookups,
                                            [&call](const auto& request, auto& /*reply_memory*/) {
                                              return call.state().registry->List(request);
                                            });
}

Task<> HandleDeleteModel(Call& call) {
  return AskRegistry<v1::DeleteModelRequest>(
      call, call.state().changes, [&call](const auto& request, auto& /*reply_memory*/) {
        auto response = call.state().registry->Delete(request);
        if (response.ok()) {
          Log(LogLevel::kInfo, "deleted a model",
              {{"model", request.name()},
               {"versions", std::to_string(response->deleted_count())},
               {"peer", call.peer()}});
        }
        return response;
      });
}

}  // namespace viterbi::service
