// The handlers under many threads at once, with no gRPC, so that TSan can judge them.

#include "server/service/service.h"

#include <gmock/gmock.h>

#include <atomic>
#include <random>
#include <thread>
#include <vector>

#include "grpc/health/v1/health.pb.h"
#include "server/service/telemetry/log.h"
#include "tests/service/memory_call.h"
#include "viterbi/v1/decode_service.pb.h"
#include "viterbi/v1/model_service.pb.h"

namespace viterbi::service {
namespace {

using namespace std::chrono_literals;
using testing::AnyOf;

// Each state emits only its own symbol, so the right path is the input itself.
constexpr char kMirror[] = R"({"initial": [0.5, 0.5], "transitions": [[0.9, 0.1], [0.2, 0.8]],
                               "categorical": {"probabilities": [[1, 0], [0, 1]]}})";
// Enough to be spread over the workers.
constexpr int kLongSteps = 600'000;

std::string Symbols(int steps, int seed) {
  std::minstd_rand random(seed + 1);
  std::string symbols(steps, 0);
  for (char& symbol : symbols) symbol = static_cast<char>(random() >> 8 & 1);
  return symbols;
}

void Pack(const std::string& symbols, v1::Observations& observations) {
  observations.mutable_values()->set_packed(symbols);
  observations.mutable_values()->set_type(v1::ELEMENT_TYPE_UINT8);
}

// A status's reason, and the packed paths of the replies, end to end.
struct Outcome {
  std::string reason;
  std::string path;
};

template <typename Client>
void OnThreads(int count, Client client) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(client, i);
}

class Handlers : public testing::Test {
 protected:
  static void SetUpTestSuite() { StartLogging(LogFormat::kText, LogLevel::kError); }

  void SetUp() override {
    ServerOptions options;
    options.registry.store = "memory";
    options.workers = 3;
    options.max_memory_bytes = size_t{1} << 30;
    options.idle_timeout = 1ms;
    service_ = Service::Open(options, Tokens::Load({}, {}).value()).value();
    ASSERT_EQ(Register("mirror"), "");
  }

  void TearDown() override {
    EXPECT_EQ(state().calls.size(), 0);
    EXPECT_EQ(state().streams.inside() + state().decode_queue.inside(), 0);
    EXPECT_EQ(service_->Close(), 0) << "bytes were never given back";
  }

  ServerState& state() { return service_->state(); }

  // Returns the status's reason.
  template <typename Reply>
  std::string Ask(const std::string& method, const Call::Message& request, Reply& reply) {
    const auto call = MemoryCall::Start(state(), method);
    call->Put(request);
    const v1::Error status = call->Finish();
    if (status.code() == 0) reply = call->Replies<Reply>().at(0);
    return status.reason();
  }

  std::string Register(const std::string& name) {
    v1::RegisterModelRequest request;
    request.set_name(name);
    request.set_model_file(kMirror);
    v1::RegisterModelResponse reply;
    return Ask("ModelService/RegisterModel", request, reply);
  }

  Outcome Decode(const std::string& symbols, const std::string& model = "mirror") {
    v1::DecodeRequest request;
    request.set_model(model);
    request.mutable_options()->set_path_format(v1::PATH_FORMAT_PACKED);
    Pack(symbols, *request.mutable_observations());
    v1::DecodeResponse reply;
    return {Ask("DecodeService/Decode", request, reply), reply.result().path().packed().packed()};
  }

  Outcome Batch(const std::string& symbols, int each, bool joined) {
    v1::BatchDecodeRequest request;
    request.set_model("mirror");
    request.mutable_options()->set_path_format(v1::PATH_FORMAT_PACKED);
    if (joined) Pack(symbols, *request.mutable_joined()->mutable_observations());
    for (size_t first = 0; first < symbols.size(); first += each) {
      const std::string part = symbols.substr(first, each);
      joined ? request.mutable_joined()->add_lengths(std::ssize(part))
             : Pack(part, *request.add_sequences()->mutable_observations());
    }
    v1::BatchDecodeResponse reply;
    Outcome outcome{Ask("DecodeService/BatchDecode", request, reply),
                    reply.joined().path().packed().packed()};
    for (const auto& one : reply.outcomes()) outcome.path += one.result().path().packed().packed();
    return outcome;
  }

  std::shared_ptr<MemoryCall> OpenStream(const std::string& symbols, int each,
                                         bool resumable = false) {
    auto call = MemoryCall::Start(state(), "DecodeService/StreamingDecode");
    v1::StreamingDecodeRequest request;
    request.mutable_config()->set_model("mirror");
    request.mutable_config()->set_path_format(v1::PATH_FORMAT_PACKED);
    request.mutable_config()->set_resumable(resumable);
    call->Put(request);
    for (size_t first = 0; first < symbols.size(); first += each) {
      Pack(symbols.substr(first, each), *request.mutable_chunk()->mutable_observations());
      call->Put(request);
    }
    return call;
  }

  static Outcome Close(MemoryCall& stream) {
    Outcome outcome{stream.Finish().reason(), ""};
    for (const auto& reply : stream.Replies<v1::StreamingDecodeResponse>()) {
      outcome.path += reply.path().packed().packed();
    }
    return outcome;
  }

  Outcome ByRoute(int route, const std::string& symbols) {
    const int each = static_cast<int>(symbols.size()) / 20 + 1;
    if (route % 4 == 0) return Decode(symbols);
    if (route % 4 == 1) return Close(*OpenStream(symbols, each));
    return Batch(symbols, each, /*joined=*/route % 4 == 2);
  }

  std::unique_ptr<Service> service_;
};

TEST_F(Handlers, GiveEveryCallerItsOwnPathByEveryRoute) {
  OnThreads(8, [&](int client) {
    for (const int steps : {1, 40, 20'000, kLongSteps}) {
      const std::string symbols = Symbols(steps, client);
      const Outcome outcome = ByRoute(client, symbols);
      EXPECT_EQ(outcome.reason, "");
      EXPECT_TRUE(outcome.path == symbols) << "client " << client << ", steps " << steps;
    }
  });
}

TEST_F(Handlers, DecodeRightOrFindNoModelWhileModelsComeAndGo) {
  const std::string symbols = Symbols(5000, 0);
  OnThreads(6, [&](int client) {
    v1::DeleteModelRequest deletion;
    deletion.set_name("fleeting");
    v1::DeleteModelResponse deleted;
    for (int round = 0; round < 50; ++round) {
      if (client < 2) {
        EXPECT_EQ(Register("fleeting"), "");
        state().registry->Evict(1 << 20);
      }
      const Outcome outcome = Decode(symbols, "fleeting");
      EXPECT_TRUE(outcome.reason == "MODEL_NOT_FOUND" || outcome.path == symbols) << outcome.reason;
      if (client < 2) {
        EXPECT_THAT(Ask("ModelService/DeleteModel", deletion, deleted),
                    AnyOf("", "MODEL_NOT_FOUND"));
      }
    }
  });
  EXPECT_EQ(Decode(symbols, "fleeting").reason, "MODEL_NOT_FOUND");
}

TEST_F(Handlers, LeaveNothingBehindWhereverTheyAreInterrupted) {
  std::atomic<int> interrupted = 0;
  const std::jthread meddler([&](const std::stop_token& stop) {
    for (std::minstd_rand random; !stop.stop_requested(); std::this_thread::sleep_for(200us)) {
      for (const std::shared_ptr<Call>& call : state().calls.Snapshot()) {
        const int choice = static_cast<int>(random() % 16);
        if (choice == 0) call->Interrupt(absl::CancelledError("interrupted"));
        if (choice == 1) call->Abort(absl::CancelledError("aborted"));
        if (choice == 2) call->activity();
      }
    }
  });
  OnThreads(8, [&](int client) {
    const std::string symbols = Symbols(client < 4 ? 20'000 : kLongSteps, client);
    while (interrupted < 200) {
      const Outcome outcome = ByRoute(client, symbols);
      EXPECT_THAT(outcome.reason, AnyOf("", "CANCELLED"));
      EXPECT_TRUE(symbols.starts_with(outcome.path));
      interrupted += !outcome.reason.empty();
    }
  });
}

TEST_F(Handlers, AreNotRunByTheThreadThatEndsAnIdleCall) {
  const auto stream = OpenStream(Symbols(3, 0), 3);
  stream->Await(1);
  while (!stream->activity().no_message_since) std::this_thread::yield();
  std::this_thread::sleep_for(2ms);
  std::jthread watchdog([&] { service_->EndIdleCalls(); });
  const std::thread::id watchdogs = watchdog.get_id();
  watchdog.join();
  EXPECT_EQ(Close(*stream).reason, "IDLE_TIMEOUT");
  EXPECT_NE(stream->last_thread(), watchdogs);
}

TEST_F(Handlers, TellWatchersAndMoveResumableStreamsInADrain) {
  using Health = grpc::health::v1::HealthCheckResponse;
  const auto watch = MemoryCall::Start(state(), "/grpc.health.v1.Health/Watch");
  watch->Put(grpc::health::v1::HealthCheckRequest());
  watch->Await(1);
  const auto stream = OpenStream(Symbols(3, 0), 3, /*resumable=*/true);
  stream->Await(1);

  service_->AnnounceShutdown();
  EXPECT_EQ(watch->Finish().reason(), "DRAINING");
  EXPECT_EQ(watch->Replies<Health>().at(1).status(), Health::NOT_SERVING);
  EXPECT_EQ(Decode(Symbols(3, 0)).reason, "");

  const std::jthread drain([&] {
    service_->Drain([](auto time) {
      std::this_thread::sleep_for(time);
      return false;
    });
  });
  stream->Await(2);
  EXPECT_EQ(Close(*stream).reason, "DRAINING");
  EXPECT_EQ(Decode(Symbols(3, 0)).reason, "DRAINING");
}

TEST_F(Handlers, ReadARequestAlikeWhereverItsBytesAreCut) {
  v1::DecodeRequest request;
  request.set_model("mirror");
  Pack(Symbols(40, 0), *request.mutable_observations());
  request.mutable_options()->set_path_format(v1::PATH_FORMAT_RUNS);
  const std::string known = request.SerializeAsString();
  const scheduler::Work work(state().workers);
  for (const std::string& bytes : {known, known + "\x78\x01"}) {
    for (size_t cut = 0; cut + 3 <= bytes.size(); ++cut) {
      const std::string_view all = bytes;
      const std::string_view pieces[] = {all.substr(0, cut), all.substr(cut, 3),
                                         all.substr(cut + 3)};
      ArenaMessage<v1::DecodeRequest> parsed(nullptr);
      const absl::Status status = Parse(
          pieces, [](size_t /*index*/) {}, parsed.message, parsed.memory, work);
      if (bytes == known) {
        EXPECT_EQ(parsed.message.SerializeAsString(), known) << status;
      } else {
        EXPECT_EQ(ReasonOf(status), "UNKNOWN_FIELD") << cut;
      }
    }
  }
}

}  // namespace
}  // namespace viterbi::service
