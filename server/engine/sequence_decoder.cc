#include "server/engine/sequence_decoder.h"

#include <utility>

#include "server/engine/best_path/n_best.h"
#include "server/engine/parallel/worker_split.h"
#include "server/engine/posterior/forward_backward.h"

namespace viterbi::engine {
namespace {

// With `traces`, it leaves the best path in the search's output.
Sliced Search(PathSearch& search, int64_t steps, bool traces, ExactSum& score) {
  co_await search.Restart();
  co_await search.Consume(steps);
  StateId last = 0;
  co_await search.ChooseLast(last, score);
  if (traces) co_await search.SettleAll(last);
}

}  // namespace

SequenceDecoder::SequenceDecoder(std::shared_ptr<const Model> model, const SequenceOptions& options,
                                 MemoryMeter* meter)
    : model_(std::move(model)),
      meter_(meter),
      input_(*model_, meter),
      search_(*model_, input_, {options.n_best > 0 ? Record::kRow : Record::kBackPointers}, pace_,
              meter) {
  if (options.n_best > 0) n_best_ = std::make_unique<NBest>(*model_, options.n_best, pace_, meter);
  if (LastPass(options) > Pass::kSearch) {
    forward_backward_ = std::make_unique<ForwardBackward>(*model_, input_, options, pace_, meter);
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

  PathSearch::Output& output = search_.output();
  output.missing.Reclaim(result_.missing);
  if (forward_backward_) VITERBI_RETURN_IF_ERROR(forward_backward_->Reserve(result_));
  if (n_best_) return n_best_->Reserve(input_.end(), result_);
  output.path.Reclaim(result_.best.states);
  return output.path.MakeRoom(input_.end());
}

absl::StatusOr<bool> SequenceDecoder::Prepare() {
  return preparing_ ? preparing_->Advance() : true;
}

int SequenceDecoder::Split(int workers) {
  const int count = n_best_ ? 1 : WorkerSplit::CountFor(*model_, input_.end(), workers);
  if (count == 1) return 0;
  parts_ = std::make_unique<WorkerSplit>(*model_, input_, count, meter_);
  return count;
}

bool SequenceDecoder::AdvancePart(int part) { return parts_->Advance(part); }

absl::StatusOr<bool> SequenceDecoder::Advance() {
  if (running_) return running_->Advance();
  if (absl::StatusOr<bool> prepared = Prepare(); !prepared.value_or(false)) return prepared;
  if (forward_backward_ || !search_.IsShort(input_.end())) return running_.emplace(Run()).Advance();
  ExactSum score;
  VITERBI_RETURN_IF_ERROR(search_.DecodeShort(input_.end(), score));
  MoveOutputToResult(score);
  return true;
}

Sliced SequenceDecoder::Run() {
  ExactSum score;
  if (input_.end() > 0) {
    Sliced search = parts_ ? parts_->Join(search_.output(), score)
                           : Search(search_, input_.end(), !n_best_, score);
    while (!search.Resume()) co_await Pause{true};
    const bool sees_whole_path = !parts_ && !n_best_;
    parts_.reset();
    if (!sees_whole_path && !search.status().ok() && ReasonOf(search.status()) == kPrecisionLost) {
      // A plain search fails too, and can name the step that opened the gap.
      PathSearch plain(*model_, input_, {}, pace_, meter_);
      co_await Search(plain, input_.end(), /*traces=*/true, score);
    }
    co_await search.status();
    if (n_best_) co_await n_best_->Run(search_.trellis(), score, result_);
  } else if (n_best_) {
    result_.n_best.assign(1, {});
  }
  MoveOutputToResult(score);
  if (forward_backward_) {
    search_.trellis().Trim();
    co_await forward_backward_->Run(result_);
  }
}

void SequenceDecoder::MoveOutputToResult(const ExactSum& score) {
  if (!n_best_) result_.best.states = std::move(search_.output().path.items);
  result_.best.log_probability = score.value();
  result_.missing = std::move(search_.output().missing.items);
}

}  // namespace viterbi::engine
