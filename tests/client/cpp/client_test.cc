#include "viterbi/client/client.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <deque>
#include <numeric>
#include <random>
#include <set>
#include <thread>

#include "tests/client/cpp/fake_server.h"

namespace viterbi::client {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;

class Calls : public ::testing::Test {
 protected:
  // Answers the n-th call with the n-th status, and later ones with OK.
  template <typename Request, typename Response>
  void Script(const char* method, const std::vector<grpc::Status>& statuses) {
    server_.OnCall<Request, Response>(method, [this, statuses](auto&, auto&) {
      const size_t call = calls_++;
      return call < statuses.size() ? statuses[call] : grpc::Status::OK;
    });
  }
  void ScriptDecode(const std::vector<grpc::Status>& statuses) {
    Script<v1::DecodeRequest, v1::DecodeResponse>(kDecodeMethod, statuses);
  }

  const grpc::Status overload_ = FakeServer::Refusal(grpc::RESOURCE_EXHAUSTED, "OVERLOADED", true);
  const grpc::Status lost_ = {grpc::UNAVAILABLE, "Socket closed"};
  std::atomic<size_t> calls_ = 0;
  FakeServer server_;
};

TEST_F(Calls, RetriesWhatIsRetryable) {
  ScriptDecode({overload_, lost_});
  EXPECT_TRUE(server_.Start().Decode("m", {}).ok());
  EXPECT_EQ(calls_, 3);
}

TEST_F(Calls, GivesUpAfterMaxAttempts) {
  ScriptDecode({overload_, overload_});
  ClientOptions options;
  options.max_attempts = 2;
  EXPECT_TRUE(ErrorOf(server_.Start(options).Decode("m", {}).status()).retryable());
  EXPECT_EQ(calls_, 2);
}

TEST_F(Calls, ReportsAPermanentFailureOnceWithItsDetails) {
  ScriptDecode({FakeServer::Refusal(grpc::FAILED_PRECONDITION, "NO_PATH", false)});
  const v1::Error error = ErrorOf(server_.Start().Decode("m", {}).status());
  EXPECT_EQ(error.code(), grpc::FAILED_PRECONDITION);
  EXPECT_EQ(error.message(), "refused");
  EXPECT_EQ(error.reason(), "NO_PATH");
  EXPECT_EQ(error.step(), 7);
  EXPECT_EQ(calls_, 1);
}

TEST_F(Calls, NeverRepeatsAChangeWhoseOutcomeIsUnknown) {
  Script<v1::DeleteModelRequest, v1::DeleteModelResponse>("/viterbi.v1.ModelService/DeleteModel",
                                                          {overload_, lost_});
  EXPECT_TRUE(absl::IsUnavailable(server_.Start().DeleteModel({}).status()));
  EXPECT_EQ(calls_, 2);
}

TEST_F(Calls, EndsAtItsDeadline) {
  server_.OnCall<v1::DecodeRequest, v1::DecodeResponse>(kDecodeMethod, [](auto& context, auto&) {
    while (!context.IsCancelled()) std::this_thread::sleep_for(1ms);
    return grpc::Status::OK;
  });
  EXPECT_TRUE(absl::IsDeadlineExceeded(server_.Start().Decode("m", {}, {50ms}).status()));
}

TEST_F(Calls, SendsTheTokenAndTakesRepliesPastGrpcsDefaultLimit) {
  server_.OnCall<v1::DecodeRequest, v1::DecodeResponse>(kDecodeMethod, [](auto& call, auto& reply) {
    EXPECT_EQ(call.client_metadata().find("authorization")->second, "Bearer secret");
    *reply.mutable_result()->mutable_path()->mutable_packed() = Pack(std::vector<uint8_t>(5 << 20));
    return grpc::Status::OK;
  });
  ClientOptions options;
  options.token = "secret";
  EXPECT_EQ(StepCount(server_.Start(options).Decode("m", {})->path()), 5 << 20);
}

TEST_F(Calls, SaysWhatToDoWhenNoServerAnswers) {
  ScriptDecode({});
  const Client client = server_.Start();
  server_.Stop();
  EXPECT_THAT(client.CheckHealth().ToString(), HasSubstr("start viterbi-server"));
  // Without waiting for resume_timeout.
  v1::StreamConfig config;
  config.set_resumable(true);
  EXPECT_EQ(ErrorOf(client.OpenStream(config).Send(Text("a"))).reason(), "UNREACHABLE");
}

// Speaks the stream protocol for a "model" whose state is the input itself, negated at constrained
// steps. A step settles kLag steps late, each in a reply of its own.
class EchoDecoder {
 public:
  static constexpr int64_t kLag = 3;

  // Fails retryably in place of its reply number `fail_at`.
  EchoDecoder(FakeServer::Pipe& pipe, int fail_at) : pipe_(pipe), replies_left_(fail_at) {}

  grpc::Status Run() {
    v1::StreamingDecodeRequest request;
    pipe_.Read(&request);
    const v1::StreamConfig config = request.config();
    EXPECT_TRUE(!config.has_resume_from() || config.digest() == "first");
    settled_ = received_ = config.resume_from().step();
    Constrain(config.constraints());
    while (pipe_.Read(&request)) {
      Constrain(request.chunk().constraints());
      const std::vector<double> values = *Numbers(request.chunk().observations().values());
      unsettled_.insert(unsettled_.end(), values.begin(), values.end());
      received_ += std::ssize(values);
      if (!Settle(kLag, std::nullopt)) return draining_;
    }
    return Settle(0, -1.5) ? grpc::Status::OK : draining_;
  }

 private:
  void Constrain(const google::protobuf::RepeatedPtrField<v1::Constraint>& constraints) {
    for (const v1::Constraint& constraint : constraints) {
      EXPECT_GE(constraint.first_step(), received_);
      for (int64_t step = constraint.first_step(); step < constraint.end_step(); ++step) {
        constrained_.insert(step);
      }
    }
  }

  bool Settle(int64_t lag, std::optional<double> score) {
    for (bool last = false; !last;) {
      if (replies_left_-- == 0) return false;
      v1::StreamingDecodeResponse reply;
      reply.set_digest("first");
      reply.set_first_step(settled_);
      last = std::ssize(unsettled_) <= lag;
      if (last) {
        reply.set_end_of_chunk(true);
        reply.mutable_resume_point()->set_step(settled_);
        if (score) reply.set_log_probability(*score);
      } else {
        const int32_t state = unsettled_.front() * (constrained_.contains(settled_++) ? -1 : 1);
        *reply.mutable_path()->mutable_packed() = Pack(std::vector<uint32_t>(1, state));
        unsettled_.pop_front();
      }
      pipe_.Write(reply);
    }
    return true;
  }

  const grpc::Status draining_ = FakeServer::Refusal(grpc::UNAVAILABLE, "DRAINING", true);
  FakeServer::Pipe& pipe_;
  int replies_left_;
  int64_t settled_ = 0;
  int64_t received_ = 0;
  std::deque<int32_t> unsettled_;
  std::set<int64_t> constrained_;
};

class Streams : public ::testing::Test {
 protected:
  Stream Open(bool resumable, const std::function<int(int call)>& fail_at,
              const ClientOptions& options = {}) {
    server_.OnStream(
        [this, fail_at](auto& pipe) { return EchoDecoder(pipe, fail_at(calls_++)).Run(); });
    config_.set_resumable(resumable);
    return server_.Start(options).OpenStream(config_);
  }

  static void Hold(v1::Constraint& constraint, int64_t first_step, int64_t end_step) {
    constraint.set_first_step(first_step);
    constraint.set_end_step(end_step);
  }

  v1::StreamConfig config_;
  std::atomic<int> calls_ = 0;
  FakeServer server_;
};

int Never(int /*call*/) { return -1; }

TEST_F(Streams, TheCallerSeesEachStepOnceWhereverCallsBreak) {
  constexpr int kSteps = 120;
  std::vector<int32_t> input(kSteps);
  std::iota(input.begin(), input.end(), 1);
  std::vector<int32_t> expected = input;
  for (int step = 0; step < kSteps; ++step) {
    if ((step >= 2 && step < 30) || (step >= 50 && step < 110)) expected[step] *= -1;
  }
  Hold(*config_.add_constraints(), 2, 30);
  Stream stream = Open(true, [](int call) { return call * 7 % 23; });

  int chunks = 0;
  std::jthread sender([&] {
    std::minstd_rand random(1);
    for (int first = 0, size = 0; first < kSteps; first += size, ++chunks) {
      size = random() % 7;
      v1::Chunk chunk;
      *chunk.mutable_observations() = Slice(Values(input), first, first + size);
      if (first <= 40 && 40 < first + size) Hold(*chunk.add_constraints(), 50, 110);
      EXPECT_TRUE(stream.Send(chunk).ok());
    }
    stream.Close();
  });
  std::vector<int32_t> path;
  std::vector<Update> updates;
  while (const std::optional<Update> update = stream.Receive().value()) {
    const std::vector<int32_t> states = *States(update->path());
    path.insert(path.end(), states.begin(), states.end());
    updates.push_back(*update);
  }
  sender.join();
  EXPECT_EQ(path, expected);
  EXPECT_EQ(updates.size(), chunks + 1);
  EXPECT_EQ(updates.back().log_probability(), -1.5);
  EXPECT_GT(calls_, 10);
}

TEST_F(Streams, WithoutResumableAFailureFollowsTheUpdatesBeforeIt) {
  Stream stream = Open(false, [](int) { return 1; });
  ASSERT_TRUE(stream.Send(Values(std::vector{1})).ok());
  while (stream.Send(Values(std::vector{2})).ok()) {
  }
  EXPECT_TRUE(stream.Receive().ok());
  EXPECT_EQ(ErrorOf(stream.Receive().status()).reason(), "DRAINING");
  EXPECT_EQ(calls_, 1);
}

TEST_F(Streams, StopsResumingAfterTheTimeout) {
  ClientOptions options;
  options.resume_timeout = 200ms;
  Stream stream = Open(
      true, [](int) { return 0; }, options);
  stream.Close();
  EXPECT_EQ(ErrorOf(stream.Receive().status()).reason(), "DRAINING");
}

TEST_F(Streams, CancelWakesABlockedReceiver) {
  Stream stream = Open(true, Never);
  std::jthread receiver([&] { EXPECT_TRUE(absl::IsCancelled(stream.Receive().status())); });
  while (calls_ == 0) std::this_thread::yield();
  stream.Cancel();
  EXPECT_TRUE(absl::IsCancelled(stream.Send(Text("a"))));
}

TEST_F(Streams, RefusesInputAfterClose) {
  Stream stream = Open(false, Never);
  stream.Close();
  EXPECT_FALSE(stream.Send(Text("a")).ok());
  EXPECT_TRUE(stream.Receive().value().has_value());
  EXPECT_FALSE(stream.Receive().value().has_value());
}

TEST_F(Streams, ARepeatedStepIsAnErrorNotAPath) {
  server_.OnStream([](FakeServer::Pipe& pipe) {
    v1::StreamingDecodeResponse reply;
    reply.mutable_path()->add_states(1);
    reply.set_end_of_chunk(true);
    v1::StreamingDecodeRequest request;
    while (pipe.Read(&request)) {
      if (request.has_chunk()) pipe.Write(reply);
    }
    return grpc::Status::OK;
  });
  Stream stream = server_.Start().OpenStream({});
  for (int i = 0; i < 2; ++i) stream.Send(Text("a")).IgnoreError();
  EXPECT_TRUE(stream.Receive().ok());
  EXPECT_TRUE(absl::IsDataLoss(stream.Receive().status()));
}

TEST_F(Streams, UnreadUpdatesHoldTheSenderBack) {
  server_.OnStream([](FakeServer::Pipe& pipe) {
    v1::StreamingDecodeResponse reply;
    *reply.mutable_filtered() = Pack(std::vector<double>(1 << 17));
    reply.set_end_of_chunk(true);
    v1::StreamingDecodeRequest request;
    while (pipe.Read(&request)) {
      if (request.has_chunk()) pipe.Write(reply);
    }
    return grpc::Status::OK;
  });
  Stream stream = server_.Start().OpenStream({}, {500ms});
  int sent = 0;
  while (stream.Send(Values(std::vector<double>(1 << 17))).ok()) ++sent;
  // 8 of these fill the limit; the rest is gRPC's flow-control windows.
  EXPECT_LT(sent, 100);
}

}  // namespace
}  // namespace viterbi::client
