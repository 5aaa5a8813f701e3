#include "server/engine/sequence_decoder.h"

#include <utility>

#include "server/engine/decoder.h"
#include "server/engine/n_best.h"
#include "server/engine/parts.h"
#include "server/engine/posterior.h"

namespace viterbi::engine {

class SequenceDecoder::Passes {
 public:
  Passes(std::shared_ptr<const Model> model, const SequenceOptions& options, MemoryMeter* meter)
      : model_(std::move(model)),
        options_(options),
        meter_(meter),
        input_(model_->columns(), meter),
        decoder_(*model_, input_, {options.n_best > 0 ? Record::kRow : Record::kAncestry}, pace_,
                 meter) {
    if (options.n_best > 0)
      n_best_ = std::make_unique<NBest>(*model_, options.n_best, pace_, meter);
    if (gives_likelihood() || options.filtered) {
      posterior_ = std::make_unique<Posterior>(*model_, input_, options, pace_, meter);
    }
  }

  absl::Status Start(ObservationView observations, std::span<const Constraint> constraints) {
    task_.reset();
    parts_.reset();
    input_.Reset(0);
    input_.Push(observations);
    VITERBI_RETURN_IF_ERROR(input_.constraints().Add(constraints));
    VITERBI_RETURN_IF_ERROR(CheckConstraintsEnd(input_.constraints().end(), observations.steps));

    // The decoder gets its vectors back, with whatever memory the caller left in them.
    Decoder::Output& output = decoder_.output();
    if (std::exchange(holds_output_, false)) SwapOutput();
    output.path.clear();
    output.missing.clear();
    result_.best.states.clear();
    result_.confidence.clear();
    result_.posteriors.clear();
    result_.filtered.clear();
    if (posterior_) VITERBI_RETURN_IF_ERROR(posterior_->Reserve(result_));
    if (n_best_) return n_best_->Reserve(observations.steps);
    return output.path_reservation.Reserve(output.path, observations.steps);
  }

  int Split(int workers) {
    const int count = n_best_ ? 1 : Parts::CountFor(*model_, input_.end(), workers);
    if (count == 1) return 0;
    parts_ = std::make_unique<Parts>(*model_, input_, count, meter_);
    return count;
  }

  absl::StatusOr<bool> Advance() {
    if (!task_ && !posterior_ && !holds_output_ && decoder_.IsShort(input_.end())) {
      ExactSum score;
      VITERBI_RETURN_IF_ERROR(decoder_.DecodeShort(input_.end(), score));
      TakeOutput(score);
    }
    if (!task_ && holds_output_) return true;
    if (!task_) task_ = Run();
    const bool ended = task_->Resume();
    VITERBI_RETURN_IF_ERROR(task_->status());
    return ended;
  }

  Parts& parts() { return *parts_; }
  SequenceResult& result() { return result_; }

 private:
  bool gives_likelihood() const {
    return options_.confidence || options_.posteriors || options_.log_likelihood;
  }

  void SwapOutput() {
    if (!n_best_) result_.best.states.swap(decoder_.output().path);
    result_.missing.swap(decoder_.output().missing);
  }

  void TakeOutput(const ExactSum& score) {
    SwapOutput();
    holds_output_ = true;
    result_.best.log_probability = score.value();
  }

  Task Run() {
    ExactSum score;
    if (parts_) {
      co_await parts_->Join(decoder_.output(), score);
      parts_.reset();
    } else if (input_.end() > 0) {
      co_await decoder_.Restart();
      co_await decoder_.Consume(input_.end());
      StateId last = 0;
      co_await decoder_.ChooseLast(last, score);
      if (n_best_) {
        co_await n_best_->Run(decoder_.trellis(), score, result_);
      } else {
        co_await decoder_.SettleAll(last);
      }
    }
    TakeOutput(score);

    if (input_.end() == 0) {
      if (n_best_) result_.n_best.assign(1, result_.best);
      if (gives_likelihood()) result_.log_likelihood = 0;
    } else if (posterior_) {
      decoder_.trellis().Trim();
      co_await posterior_->Run(result_);
    }
  }

  std::shared_ptr<const Model> model_;
  SequenceOptions options_;
  MemoryMeter* meter_;
  Pace pace_;
  Input input_;
  Decoder decoder_;
  std::unique_ptr<NBest> n_best_;
  std::unique_ptr<Posterior> posterior_;
  std::unique_ptr<Parts> parts_;
  SequenceResult result_;
  bool holds_output_ = false;
  std::optional<Task> task_;
};

SequenceDecoder::SequenceDecoder(std::shared_ptr<const Model> model, const SequenceOptions& options,
                                 MemoryMeter* meter)
    : passes_(std::make_unique<Passes>(std::move(model), options, meter)) {}

SequenceDecoder::~SequenceDecoder() = default;

absl::Status SequenceDecoder::Start(ObservationView observations,
                                    std::span<const Constraint> constraints) {
  return passes_->Start(observations, constraints);
}

int SequenceDecoder::Split(int workers) { return passes_->Split(workers); }

bool SequenceDecoder::AdvancePart(int part) { return passes_->parts().Advance(part); }

absl::StatusOr<bool> SequenceDecoder::Advance() { return passes_->Advance(); }

SequenceResult& SequenceDecoder::result() { return passes_->result(); }

}  // namespace viterbi::engine
