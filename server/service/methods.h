#pragma once

#include <span>
#include <string_view>

#include "server/scheduler/task.h"
#include "server/service/tokens.h"

namespace viterbi::service {

class Call;

// Which limit a call counts against.
enum class CallKind {
  // Health and reflection: tiny messages, counted apart so that overload cannot fail a probe.
  kProbe,
  kModel,
  kDecode,
  kStream,
};

struct Method {
  // As in "/viterbi.v1.DecodeService/Decode".
  std::string_view path;
  Access access;
  CallKind kind;
  // Runs once the call is admitted, and gives its status.
  scheduler::Task<> (*handler)(Call& call);

  // As in "Decode".
  std::string_view name() const { return path.substr(path.rfind('/') + 1); }
};

// Every method served. The last one answers for all unknown paths.
std::span<const Method> AllMethods();
const Method& FindMethod(std::string_view path);

// Defined in handlers/.
scheduler::Task<> HandleDecode(Call& call);
scheduler::Task<> HandleGetLimits(Call& call);
scheduler::Task<> HandleBatchDecode(Call& call);
scheduler::Task<> HandleStreamingDecode(Call& call);
scheduler::Task<> HandleSample(Call& call);
scheduler::Task<> HandleRegisterModel(Call& call);
scheduler::Task<> HandleGetModel(Call& call);
scheduler::Task<> HandleMatchColumns(Call& call);
scheduler::Task<> HandleListModels(Call& call);
scheduler::Task<> HandleDeleteModel(Call& call);
scheduler::Task<> HandleHealthCheck(Call& call);
scheduler::Task<> HandleHealthWatch(Call& call);
scheduler::Task<> HandleReflection(Call& call);

}  // namespace viterbi::service
