#include <algorithm>
#include <optional>
#include <utility>

#include "server/base/sliced.h"
#include "server/convert/reply/update_writer.h"
#include "server/convert/request/checkpoint.h"
#include "server/convert/request/observations.h"
#include "server/convert/request/options.h"
#include "server/jobs/stream_job.h"
#include "server/service/call.h"
#include "server/service/errors.h"
#include "server/service/handlers/common.h"
#include "server/service/methods.h"

namespace viterbi::service {
namespace {

using scheduler::Task;
using Request = ArenaMessage<v1::StreamingDecodeRequest>;

// A stream from its config on.
class Stream {
 public:
  Stream(Call& call, registry::ModelHandle model, const engine::StreamOptions& options,
         const v1::StreamConfig& config)
      : call_(call),
        model_(std::move(model)),
        options_(options),
        format_(config.path_format()),
        resumable_(config.resumable()),
        job_(model_->compiled.engine, options, call.memory(),
             call.state().options.max_stream_bytes) {}

  Task<> Configure(const v1::StreamConfig& config);
  // Answers chunks until the input ends.
  Task<> Run();

 private:
  // Which reply closes what has been produced.
  enum class Ending { kNone, kChunk, kStream };

  Task<> Constrain(const ConstraintMessages& messages);
  Task<> Consume(const v1::Chunk& chunk, size_t chunk_bytes);
  Task<> Close();
  Task<> DecodeAndSend(Ending ending);
  Task<> SendUpdate(Ending ending);
  double NanosFor(int64_t steps) const {
    return engine::EstimateNanos(*model_->compiled.engine, steps, 1,
                                 {.filtered = options_.filtered});
  }

  Call& call_;
  const registry::ModelHandle model_;
  const engine::StreamOptions options_;
  const v1::PathFormat format_;
  const bool resumable_;
  bool model_named_ = false;
  jobs::StreamJob job_;
};

Task<> Stream::Configure(const v1::StreamConfig& config) {
  if (resumable_) call_.MarkMovable();
  if (config.has_resume_from()) {
    const v1::ResumePoint& point = config.resume_from();
    VITERBI_CO_RETURN_IF_ERROR(co_await call_.work().Handle(point.checkpoint().size()));
    VITERBI_CO_ASSIGN_OR_RETURN(const engine::StreamCheckpoint checkpoint,
                                convert::FromResumePoint(point, model_->info.digest(), options_));
    VITERBI_CO_RETURN_IF_ERROR(job_.decoder().Resume(checkpoint));
  }
  co_return co_await Constrain(config.constraints());
}

Task<> Stream::Constrain(const ConstraintMessages& messages) {
  if (messages.empty()) co_return absl::OkStatus();
  Reservation memory(&call_.memory());
  VITERBI_CO_ASSIGN_OR_RETURN(
      auto constraints,
      co_await ResolveConstraints(model_->compiled, messages, memory, call_.work()));
  co_return job_.decoder().Constrain(std::move(constraints));
}

Task<> Stream::Run() {
  while (true) {
    Request request(&call_.memory());
    VITERBI_CO_ASSIGN_OR_RETURN(const bool received, co_await call_.ReceiveNext(request));
    if (!received) co_return co_await Close();
    if (!request.message.has_chunk()) {
      co_return RequestError("after its config, each message of a stream must hold a `chunk`");
    }
    VITERBI_CO_RETURN_IF_ERROR(co_await Consume(request.message.chunk(), request.memory.bytes()));
  }
}

Task<> Stream::Consume(const v1::Chunk& chunk, size_t chunk_bytes) {
  const double nanos = NanosFor(MostSteps(model_->compiled, chunk.observations()));
  VITERBI_CO_RETURN_IF_ERROR(call_.AdmitWork(nanos));
  // Overlaps transfer with work, unless holding two chunks at once would cost much memory.
  constexpr size_t kLargestChunkToOverlap = size_t{16} << 20;
  if (nanos > Pace::kTinyNanos && chunk_bytes <= kLargestChunkToOverlap) call_.ReadAhead();

  VITERBI_CO_RETURN_IF_ERROR(co_await Constrain(chunk.constraints()));
  engine::StreamDecoder& decoder = job_.decoder();
  convert::ObservationReader reader(model_->compiled, &call_.memory());
  VITERBI_CO_RETURN_IF_ERROR(reader.Start(chunk.observations(), decoder.next_step()));
  VITERBI_CO_RETURN_IF_ERROR(co_await scheduler::RunInSlices(reader, call_.work()));
  decoder.Push(reader.view());
  VITERBI_CO_RETURN_IF_ERROR(co_await DecodeAndSend(Ending::kChunk));
  call_.RecordSteps(reader.view().steps);
  call_.state().metrics.RecordUnsettledSteps(decoder.unsettled_steps());
  co_return absl::OkStatus();
}

Task<> Stream::Close() {
  VITERBI_CO_RETURN_IF_ERROR(call_.AdmitWork(NanosFor(job_.decoder().unsettled_steps())));
  job_.decoder().Close();
  co_return co_await DecodeAndSend(Ending::kStream);
}

Task<> Stream::DecodeAndSend(Ending ending) {
  while (true) {
    const absl::StatusOr<bool> done = co_await job_.Run(call_.work());
    if (done.ok() && *done) co_return co_await SendUpdate(ending);
    // What settled before a failure is still right, so it goes out ahead of the status.
    absl::Status status = done.status();
    if (done.ok() || job_.decoder().update_bytes() > 0) {
      const absl::Status sent = co_await SendUpdate(Ending::kNone);
      status.Update(sent);
    }
    VITERBI_CO_RETURN_IF_ERROR(status);
  }
}

Task<> Stream::SendUpdate(Ending ending) {
  engine::StreamDecoder& decoder = job_.decoder();
  const size_t update_bytes = decoder.update_bytes();
  convert::UpdateWriter writer(model_->compiled, format_, decoder.TakeUpdate());
  Reservation memory(&call_.memory());
  VITERBI_CO_RETURN_IF_ERROR(memory.Resize(update_bytes));

  const bool checkpoint = resumable_ && ending == Ending::kChunk;
  const size_t checkpoint_rows =
      checkpoint ? options_.filtered + options_.max_lag_steps.has_value() : 0;
  const size_t reply_bytes = update_bytes / sizeof(engine::StateId) *
                                 convert::PathBytesPerStep(model_->compiled, format_) +
                             checkpoint_rows * model_->compiled.state_count * sizeof(double);
  for (bool last = false; !last;) {
    VITERBI_CO_RETURN_IF_ERROR(co_await call_.work().Handle(std::max(update_bytes, reply_bytes)));
    v1::StreamingDecodeResponse reply;
    last = writer.Next(reply);
    if (!std::exchange(model_named_, true)) NameModel(*model_, reply);
    reply.set_end_of_chunk(last && ending != Ending::kNone);
    if (last && checkpoint) {
      *reply.mutable_resume_point() =
          convert::ToResumePoint(decoder.Checkpoint(), model_->info.digest(), options_);
    }
    VITERBI_CO_RETURN_IF_ERROR(co_await call_.Send(reply));
  }
  co_return absl::OkStatus();
}

// Kept apart from Run, so that the config's memory is freed before the stream goes on.
Task<> Open(Call& call, std::optional<Stream>& stream) {
  Request request(&call.memory());
  VITERBI_CO_ASSIGN_OR_RETURN(const bool received, co_await call.ReceiveNext(request));
  if (!received || !request.message.has_config()) {
    co_return RequestError("a stream's first message must hold its `config`");
  }
  const v1::StreamConfig& config = request.message.config();
  VITERBI_CO_ASSIGN_OR_RETURN(const registry::ModelHandle model,
                              co_await FindModel(call, KeyOf(config)));
  VITERBI_CO_ASSIGN_OR_RETURN(const engine::StreamOptions options,
                              convert::ToStreamOptions(model->compiled, config));
  VITERBI_CO_RETURN_IF_ERROR(call.AdmitWork(engine::EstimateNanos(*model->compiled.engine, 0)));
  VITERBI_CO_RETURN_IF_ERROR(co_await call.work().NextSlice());
  co_return co_await stream.emplace(call, model, options, config).Configure(config);
}

}  // namespace

Task<> HandleStreamingDecode(Call& call) {
  std::optional<Stream> stream;
  VITERBI_CO_RETURN_IF_ERROR(co_await Open(call, stream));
  co_return co_await stream->Run();  // NOLINT(bugprone-unchecked-optional-access): Open filled it.
}

}  // namespace viterbi::service
