#include "server/engine/sequence_decoder.h"

#include <utility>

#include "server/engine/n_best.h"
#include "server/engine/parts.h"
#include "server/engine/posterior.h"

namespace viterbi::engine {
namespace {

absl::StatusOr<bool> RunSlice(Task& task) {
  const bool ended = task.Resume();
  VITERBI_RETURN_IF_ERROR(task.status());
  return ended;
}

// With `traces`, it leaves the best path in the decoder's output.
Task Search(Decoder& decoder, int64_t steps, bool traces, ExactSum& score) {
  co_await decoder.Restart();
  co_await decoder.Consume(steps);
  StateId last = 0;
  co_await decoder.ChooseLast(last, score);
  if (traces) co_await decoder.SettleAll(last);
}

}  // namespace

SequenceDecoder::SequenceDecoder(std::shared_ptr<const Model> model, const SequenceOptions& options,
                                 MemoryMeter* meter)
    : model_(std::move(model)),
      meter_(meter),
      input_(model_->states(), model_->columns(), meter),
      decoder_(*model_, input_, {options.n_best > 0 ? Record::kRow : Record::kAncestry}, pace_,
               meter) {
  if (options.n_best > 0) n_best_ = std::make_unique<NBest>(*model_, options.n_best, pace_, meter);
  if (options.confidence || options.posteriors || options.filtered || options.log_likelihood) {
    posterior_ = std::make_unique<Posterior>(*model_, input_, options, pace_, meter);
  }
}

SequenceDecoder::~SequenceDecoder() = default;

absl::Status SequenceDecoder::Start(ObservationView observations,
                                    std::vector<Constraint> constraints) {
  preparing_.reset();
  running_.reset();
  parts_.reset();
  input_.Reset(0);
  input_.Push(observations);
  if (!constraints.empty()) {
    VITERBI_RETURN_IF_ERROR(input_.constraints().Add(std::move(constraints)));
    VITERBI_RETURN_IF_ERROR(input_.constraints().CheckEnd(input_.end()));
    preparing_ = input_.constraints().Resolve(input_.end(), pace_);
  }

  Decoder::Output& output = decoder_.output();
  output.missing.Reclaim(result_.missing);
  if (posterior_) VITERBI_RETURN_IF_ERROR(posterior_->Reserve(result_));
  if (n_best_) return n_best_->Reserve(input_.end(), result_);
  output.path.Reclaim(result_.best.states);
  return output.path.MakeRoom(input_.end());
}

absl::StatusOr<bool> SequenceDecoder::Prepare() {
  return preparing_ ? RunSlice(*preparing_) : true;
}

int SequenceDecoder::Split(int workers) {
  const int count = n_best_ ? 1 : Parts::CountFor(*model_, input_.end(), workers);
  if (count == 1) return 0;
  parts_ = std::make_unique<Parts>(*model_, input_, count, meter_);
  return count;
}

bool SequenceDecoder::AdvancePart(int part) { return parts_->Advance(part); }

absl::StatusOr<bool> SequenceDecoder::Advance() {
  if (running_) return RunSlice(*running_);
  if (absl::StatusOr<bool> prepared = Prepare(); !prepared.value_or(false)) return prepared;
  if (posterior_ || !decoder_.IsShort(input_.end())) return RunSlice(running_.emplace(Run()));
  ExactSum score;
  VITERBI_RETURN_IF_ERROR(decoder_.DecodeShort(input_.end(), score));
  MoveOutputToResult(score);
  return true;
}

Task SequenceDecoder::Run() {
  ExactSum score;
  if (input_.end() > 0) {
    Task search = parts_ ? parts_->Join(decoder_.output(), score)
                         : Search(decoder_, input_.end(), !n_best_, score);
    while (!search.Resume()) co_await Pause{true};
    const bool sees_whole_path = !parts_ && !n_best_;
    parts_.reset();
    if (!sees_whole_path && !search.status().ok() && ReasonOf(search.status()) == kPrecisionLost) {
      // A plain search fails too, and can name the step that opened the gap.
      Decoder plain(*model_, input_, {}, pace_, meter_);
      co_await Search(plain, input_.end(), /*traces=*/true, score);
    }
    co_await search.status();
    if (n_best_) co_await n_best_->Run(decoder_.trellis(), score, result_);
  } else if (n_best_) {
    result_.n_best.assign(1, {});
  }
  MoveOutputToResult(score);
  if (posterior_) {
    decoder_.trellis().Trim();
    co_await posterior_->Run(result_);
  }
}

void SequenceDecoder::MoveOutputToResult(const ExactSum& score) {
  if (!n_best_) result_.best.states = std::move(decoder_.output().path.items);
  result_.best.log_probability = score.value();
  result_.missing = std::move(decoder_.output().missing.items);
}

}  // namespace viterbi::engine
