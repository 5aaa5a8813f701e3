#include "client/cli/load/caller.h"

#include <array>
#include <cmath>
#include <utility>

#include "client/cpp/connection.h"
#include "common/status_macros.h"

namespace viterbi::cli::load {
namespace {

// Below this, copying a request is cheaper than sharing it.
constexpr size_t kShareFromBytes = 4096;

class CallerBase : public Caller {
 public:
  CallerBase(std::shared_ptr<const Workload> workload, size_t index,
             const client::Connection& connection, grpc::CompletionQueue& queue)
      : workload_(std::move(workload)), connection_(connection), queue_(queue), index_(index) {}

  void Cancel() override {
    if (context_) context_->TryCancel();
  }

 protected:
  // Moves on to the next script, with a new context. The previous call must be gone.
  grpc::ClientContext* BeginCall(client::Deadline deadline) {
    script_ = &workload_->scripts[index_++ % workload_->scripts.size()];
    connection_.Prepare(context_.emplace(), deadline);
    return &*context_;
  }

  // `bytes` belongs to the workload, which gRPC may still be reading after a cancelled call ends.
  grpc::ByteBuffer Buffer(const std::string& bytes) const {
    using Owner = std::shared_ptr<const Workload>;
    const grpc::Slice slice =
        bytes.size() < kShareFromBytes
            ? grpc::Slice(bytes)
            : grpc::Slice(
                  const_cast<char*>(bytes.data()), bytes.size(),
                  [](void* owner) { delete static_cast<Owner*>(owner); }, new Owner(workload_));
    return {&slice, 1};
  }

  void* tag() { return static_cast<Caller*>(this); }

  const std::shared_ptr<const Workload> workload_;
  const client::Connection& connection_;
  grpc::CompletionQueue& queue_;
  const Script* script_ = nullptr;
  grpc::ByteBuffer reply_;
  grpc::Status status_;

 private:
  size_t index_;
  std::optional<grpc::ClientContext> context_;
};

class UnaryCaller : public CallerBase {
 public:
  using CallerBase::CallerBase;

  void Send() override {
    grpc::ClientContext* context = BeginCall(client::DeadlineAfter(connection_.options().timeout));
    call_ = connection_.stub().PrepareUnaryCall(
        context, workload_->rpc == Rpc::kBatch ? client::kBatchDecodeMethod : client::kDecodeMethod,
        Buffer(script_->requests[0].bytes), &queue_);
    call_->StartCall();
    call_->Finish(&reply_, &status_, tag());
  }

  std::optional<Outcome> Continue(bool /*ok*/) override {
    call_.reset();
    absl::Status status = connection_.Explain(status_);
    if (status.ok()) status = workload_->rpc == Rpc::kBatch ? CheckBatch() : CheckDecode();
    return Outcome{std::move(status), script_->requests[0].steps};
  }

 private:
  absl::Status CheckDecode() {
    v1::DecodeResponse response;
    VITERBI_RETURN_IF_ERROR(client::Parse(reply_, response));
    AnswerCheck check(*script_);
    check.Add(response.result().path());
    return check.Finish(std::array{response.result().log_probability()});
  }

  absl::Status CheckBatch() {
    v1::BatchDecodeResponse response;
    VITERBI_RETURN_IF_ERROR(client::Parse(reply_, response));
    const v1::JoinedResults& results = response.joined();
    if (!results.errors().empty()) return client::StatusOf(results.errors().begin()->second);
    VITERBI_ASSIGN_OR_RETURN(const std::vector<double> scores,
                             client::Numbers(results.log_probabilities()));
    AnswerCheck check(*script_);
    check.Add(results.path());
    return check.Finish(scores);
  }

  std::unique_ptr<grpc::GenericClientAsyncResponseReader> call_;
};

// Plays one script after another, a chunk to a request. The first chunk of a stream also opens it,
// and the last also closes it.
class StreamCaller : public CallerBase {
 public:
  using CallerBase::CallerBase;

  void Send() override {
    if (call_) return WriteChunk();
    call_ = connection_.stub().PrepareCall(BeginCall(client::Deadline::max()),
                                           client::kStreamingDecodeMethod, &queue_);
    chunks_sent_ = 0;
    steps_ = script_->requests[0].steps;
    check_ = AnswerCheck(*script_);
    score_ = std::nan("");
    fault_ = absl::OkStatus();
    stage_ = Stage::kStarting;
    call_->StartCall(tag());
  }

  bool Leave() override {
    if (!call_) return false;
    steps_ = 0;
    CloseInput();
    return true;
  }

  std::optional<Outcome> Continue(bool ok) override {
    if (stage_ == Stage::kFinishing) return Conclude();
    if (!ok && (stage_ == Stage::kReading || stage_ == Stage::kReadingToEnd)) {
      stage_ = Stage::kFinishing;
      call_->Finish(&status_, tag());
    } else if (!ok || stage_ == Stage::kClosing) {
      Read(Stage::kReadingToEnd);
    } else if (stage_ == Stage::kStarting) {
      stage_ = Stage::kConfiguring;
      call_->Write(Buffer(workload_->stream_config), tag());
    } else if (stage_ == Stage::kConfiguring) {
      WriteChunk();
    } else if (stage_ == Stage::kWriting) {
      Read(Stage::kReading);
    } else if (!TakeReply() || stage_ == Stage::kReadingToEnd) {
      Read(stage_);
    } else if (SentAll() || !fault_.ok()) {
      CloseInput();
    } else {
      return Outcome{absl::OkStatus(), steps_};
    }
    return std::nullopt;
  }

 private:
  enum class Stage {
    kStarting,
    kConfiguring,
    kWriting,
    kReading,
    kClosing,
    kReadingToEnd,
    kFinishing
  };

  bool SentAll() const { return chunks_sent_ == script_->requests.size(); }

  void WriteChunk() {
    const Script::Request& chunk = script_->requests[chunks_sent_++];
    steps_ = chunk.steps;
    stage_ = Stage::kWriting;
    call_->Write(Buffer(chunk.bytes), tag());
  }

  void Read(Stage stage) {
    stage_ = stage;
    call_->Read(&reply_, tag());
  }

  void CloseInput() {
    stage_ = Stage::kClosing;
    call_->WritesDone(tag());
  }

  // True if no more replies to this chunk are to be expected.
  bool TakeReply() {
    v1::StreamingDecodeResponse response;
    fault_.Update(client::Parse(reply_, response));
    if (response.has_log_probability()) score_ = response.log_probability();
    // What closing part-way settles belongs to a shorter sequence, and cannot be compared.
    if (stage_ == Stage::kReading || SentAll()) check_.Add(response.path());
    fault_.Update(check_.status());
    return response.end_of_chunk() || !fault_.ok();
  }

  Outcome Conclude() {
    call_.reset();
    // A model with `final` weights may rightly refuse to end where the test did.
    const bool left_early = steps_ == 0 && status_.error_code() == grpc::FAILED_PRECONDITION;
    if (!left_early) fault_.Update(connection_.Explain(status_));
    if (SentAll()) fault_.Update(check_.Finish(std::array{score_}));
    return {fault_, steps_};
  }

  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call_;
  Stage stage_ = Stage::kStarting;
  size_t chunks_sent_ = 0;
  int64_t steps_ = 0;
  AnswerCheck check_;
  double score_ = 0;
  absl::Status fault_;
};

}  // namespace

std::unique_ptr<Caller> Caller::Make(std::shared_ptr<const Workload> workload, size_t index,
                                     const client::Connection& connection,
                                     grpc::CompletionQueue& queue) {
  if (workload->rpc == Rpc::kStream) {
    return std::make_unique<StreamCaller>(std::move(workload), index, connection, queue);
  }
  return std::make_unique<UnaryCaller>(std::move(workload), index, connection, queue);
}

}  // namespace viterbi::cli::load
