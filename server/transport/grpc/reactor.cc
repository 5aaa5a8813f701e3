#include "server/transport/grpc/reactor.h"

#include <grpc/grpc.h>

#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_replace.h"
#include "server/convert/reply/results.h"
#include "server/service/call.h"
#include "server/service/parse.h"

namespace viterbi::grpc_transport {
namespace {

grpc::Status ToGrpcStatus(const v1::Error& error) {
  if (error.code() == 0) return grpc::Status::OK;
  v1::StatusDetails details;
  details.set_code(error.code());
  details.set_message(error.message());
  if (!details.add_details()->PackFrom(error)) details.clear_details();
  return {static_cast<grpc::StatusCode>(error.code()), error.message(),
          details.SerializeAsString()};
}

// A call that gRPC carries, as serialized protos.
class Reactor final : public grpc::ServerGenericBidiReactor, public service::Call {
 public:
  Reactor(service::ServerState& state, grpc::GenericCallbackServerContext& context)
      : Call(state, service::FindMethod(context.method()), kWindowBytes), context_(&context) {}

  // Turns gRPC's name for a peer, such as "ipv6:%5B::1%5D:4000", into "[::1]:4000".
  std::string peer() const override {
    const std::lock_guard lock(mutex_);
    const std::string name = context_ == nullptr ? "" : context_->peer();
    return absl::StrReplaceAll(name.substr(name.find(':') + 1),
                               {{"%5B", "["}, {"%5D", "]"}, {"%25", "%"}});
  }

 private:
  void StartReading() override { StartRead(&incoming_); }

  void OnReadDone(bool ok) override {
    // A read also fails when the call is cancelled, which must not pass for the end of the input.
    if (!ok && context_->IsCancelled()) OnCancel();
    OnRead(ok ? std::optional(incoming_.Length()) : std::nullopt);
  }

  absl::Status TakeMessage(Message& message, Reservation& memory) override {
    std::vector<grpc::Slice> slices;
    if (!incoming_.Dump(&slices).ok()) return absl::InternalError("gRPC lost the message");
    incoming_.Clear();
    absl::InlinedVector<std::string_view, 4> pieces;
    for (const grpc::Slice& slice : slices) {
      pieces.emplace_back(reinterpret_cast<const char*>(slice.begin()), slice.size());
    }
    const auto free_piece = [&slices](size_t index) { slices[index] = grpc::Slice(); };
    return service::Parse(pieces, free_piece, message, memory, work());
  }

  void DropMessage() override { incoming_.Clear(); }

  absl::Status Encode(const Message& reply, Reservation& memory) override {
    const size_t size = reply.ByteSizeLong();
    VITERBI_RETURN_IF_ERROR(convert::CheckFitsInMessage(size));
    VITERBI_RETURN_IF_ERROR(memory.Resize(size));
    grpc_slice filled = grpc_slice_malloc(size);
    std::ignore = reply.SerializeWithCachedSizesToArray(GRPC_SLICE_START_PTR(filled));
    const grpc::Slice slice(filled, grpc::Slice::STEAL_REF);
    grpc::ByteBuffer(&slice, 1).Swap(&encoded_);
    return absl::OkStatus();
  }

  void StartWriting() override {
    outgoing_.Swap(&encoded_);
    StartWrite(&outgoing_);
  }

  void OnWriteDone(bool ok) override {
    if (!ok) OnCancel();
    outgoing_.Clear();
    OnWritten();
  }

  void End(const v1::Error& status, bool with_reply) override {
    if (with_reply) return StartWriteAndFinish(&encoded_, {}, grpc::Status::OK);
    Finish(ToGrpcStatus(status));
  }

  void Cancel(const absl::Status& reason) override {
    std::unique_lock lock(mutex_);
    if (context_ == nullptr) return;
    grpc_call* call = context_->c_call();
    grpc_call_ref(call);
    lock.unlock();
    // Unlike TryCancel, this tells the client why.
    grpc_call_cancel_with_status(call, static_cast<grpc_status_code>(reason.code()),
                                 static_cast<std::string>(reason.message()).c_str(), nullptr);
    grpc_call_unref(call);
  }

  void OnCancel() override {
    // A client that cancels at its deadline does so a moment before the server's copy expires.
    constexpr auto kDeadlineSlack = std::chrono::milliseconds(20);
    const bool late = std::chrono::system_clock::now() + kDeadlineSlack >= context_->deadline();
    Interrupt(late ? absl::DeadlineExceededError("the call's deadline has passed")
                   : absl::CancelledError("the client cancelled the call or went away"));
  }

  void OnDone() override {
    {
      const std::lock_guard lock(mutex_);
      context_ = nullptr;
    }
    Call::OnDone();
  }

  grpc::ByteBuffer incoming_;
  // The next reply, and the one that gRPC is writing.
  grpc::ByteBuffer encoded_;
  grpc::ByteBuffer outgoing_;
  // Guards `context_` against those who are not gRPC's callbacks.
  mutable std::mutex mutex_;
  // Null once the call is over.
  grpc::GenericCallbackServerContext* context_;
};

}  // namespace

grpc::ServerGenericBidiReactor* ReactorService::CreateReactor(
    grpc::GenericCallbackServerContext* context) {
  std::string_view authorization;
  if (!state_.tokens.empty()) {
    const auto& headers = context->client_metadata();
    if (const auto found = headers.find("authorization"); found != headers.end()) {
      authorization = {found->second.data(), found->second.size()};
    }
  }
  const auto reactor = std::make_shared<Reactor>(state_, *context);
  service::Call::Serve(reactor, authorization);
  return reactor.get();
}

}  // namespace viterbi::grpc_transport
