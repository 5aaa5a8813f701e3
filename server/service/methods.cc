#include "server/service/methods.h"

#include <algorithm>

#include "server/base/status.h"

namespace viterbi::service {
namespace {

scheduler::Task<> HandleUnknown(Call& /*call*/) {
  co_return WithReason(absl::UnimplementedError("this server has no such method"),
                       "UNKNOWN_METHOD");
}

using enum Access;

constexpr Method kMethods[] = {
    {"/viterbi.v1.DecodeService/Decode", kDecode, CallKind::kDecode, HandleDecode},
    {"/viterbi.v1.DecodeService/BatchDecode", kDecode, CallKind::kDecode, HandleBatchDecode},
    {"/viterbi.v1.DecodeService/StreamingDecode", kDecode, CallKind::kStream,
     HandleStreamingDecode},
    {"/viterbi.v1.DecodeService/Sample", kDecode, CallKind::kDecode, HandleSample},
    {"/viterbi.v1.DecodeService/GetLimits", kDecode, CallKind::kDecode, HandleGetLimits},
    {"/viterbi.v1.ModelService/RegisterModel", kAdmin, CallKind::kModel, HandleRegisterModel},
    {"/viterbi.v1.ModelService/GetModel", kDecode, CallKind::kModel, HandleGetModel},
    {"/viterbi.v1.ModelService/MatchColumns", kDecode, CallKind::kModel, HandleMatchColumns},
    {"/viterbi.v1.ModelService/ListModels", kDecode, CallKind::kModel, HandleListModels},
    {"/viterbi.v1.ModelService/DeleteModel", kAdmin, CallKind::kModel, HandleDeleteModel},
    {"/grpc.health.v1.Health/Check", kPublic, CallKind::kProbe, HandleHealthCheck},
    {"/grpc.health.v1.Health/Watch", kPublic, CallKind::kProbe, HandleHealthWatch},
    {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", kDecode, CallKind::kProbe,
     HandleReflection},
    {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", kDecode, CallKind::kProbe,
     HandleReflection},
    {"/unknown", kPublic, CallKind::kProbe, HandleUnknown},
};

}  // namespace

std::span<const Method> AllMethods() { return kMethods; }

const Method& FindMethod(std::string_view path) {
  return *std::ranges::find(std::begin(kMethods), std::end(kMethods) - 1, path, &Method::path);
}

}  // namespace viterbi::service
