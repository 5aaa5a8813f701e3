#include <google/protobuf/text_format.h>

#include <cstring>
#include <random>

#include "server/convert/model/digest.h"
#include "server/convert/output_fields.h"
#include "server/convert/reply/result_writer.h"
#include "server/convert/reply/update_writer.h"
#include "server/convert/request/checkpoint.h"
#include "server/convert/request/observations.h"
#include "server/convert/request/options.h"
#include "server/convert/status.h"
#include "tests/convert/helpers.h"

namespace viterbi::convert {
namespace {

using ::testing::ElementsAre;

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

CompiledModel ThreeStates(const std::string& emission) {
  return Compile(Parsed(R"({"states": ["x", "y", "z"], "labels": ["in", "in", "out"],
      "initial": [1, 0, 0], "transitions": [[1, 0, 0], [0, 1, 0], [0, 0, 1]], )" +
                        emission + "}"))
      .value();
}

CompiledModel Letters(const std::string& more = "") {
  return ThreeStates(R"("categorical": {"log_weights": [[0, 0, 0], [0, 0, 0], [0, 0, 0]],
      "symbols": ["a", "é", "語"], "missing_symbols": ["N"])" +
                     more + "}");
}

CompiledModel Sensors() {
  return ThreeStates(R"("features": ["p", "q"], "poisson": {"rates": [[1, 1], [2, 2], [3, 3]]})");
}

absl::Status Finish(auto& sliced) {
  absl::StatusOr<bool> done = false;
  while (done.ok() && !*done) done = sliced.Advance();
  return done.status();
}

absl::Status Read(ObservationReader& reader, const v1::Observations& observations,
                  int64_t first_step = 0) {
  VITERBI_RETURN_IF_ERROR(reader.Start(observations, first_step));
  return Finish(reader);
}

template <typename Index = uint8_t>
std::vector<Index> Indices(const ObservationReader& reader) {
  EXPECT_EQ(reader.view().row_bytes(), sizeof(Index));
  const auto* const data = static_cast<const Index*>(reader.view().data);
  return {data, data + reader.view().steps};
}

TEST(Observations, TextAndTokensBecomeIndices) {
  const CompiledModel model = Letters(R"(, "unknown_symbol": "é")");
  ObservationReader reader(model);
  for (const char* text :
       {"text: 'a語N?éж'", "tokens {values: ['a', '語', 'N', 'other', 'é', 'NA']}"}) {
    const auto observations = FromText<v1::Observations>(text);
    ASSERT_EQ(Read(reader, observations), absl::OkStatus());
    EXPECT_THAT(Indices(reader), ElementsAre(0, 2, 255, 1, 1, 1));
    EXPECT_TRUE(reader.view().largest_is_missing);
  }
}

TEST(Observations, The256thSymbolIsNotMistakenForMissing) {
  v1::Model message = Parsed(R"({"initial": [1], "transitions": [[1]],
      "categorical": {"log_weights": [[]], "missing_symbols": ["N"]}})");
  for (int symbol = 0; symbol < 256; ++symbol) {
    message.mutable_categorical()->add_symbols(std::to_string(symbol));
    message.mutable_categorical()->mutable_log_weights()->add_values(0);
  }
  message.mutable_categorical()->mutable_log_weights()->set_shape(1, 256);
  const CompiledModel model = Compile(message).value();
  ObservationReader reader(model);
  const auto observations = FromText<v1::Observations>("tokens {values: ['255', 'N']}");
  ASSERT_EQ(Read(reader, observations), absl::OkStatus());
  EXPECT_THAT(Indices<uint16_t>(reader), ElementsAre(255, 65535));
}

TEST(Observations, LongTextIsReadInPiecesAndAFaultNamesItsStep) {
  const CompiledModel model = Letters();
  ObservationReader reader(model);
  v1::Observations observations;
  for (int i = 0; i < 100'000; ++i) observations.mutable_text()->append("a語");
  ASSERT_EQ(reader.Start(observations), absl::OkStatus());
  EXPECT_FALSE(reader.Advance().value());
  ASSERT_EQ(Finish(reader), absl::OkStatus());
  EXPECT_EQ(std::ranges::count(Indices(reader), 2), 100'000);
  EXPECT_EQ(reader.view().steps, 200'000);

  observations.mutable_text()->append("\n");
  const absl::Status status = Read(reader, observations, /*first_step=*/7);
  EXPECT_THAT(status, FailsWith("BAD_OBSERVATION", R"(step 200007: "\n" is not)"));
  EXPECT_EQ(StepOf(status), 200'007);
}

TEST(Observations, ABadTokenFailsOnlyItsOwnJoinedSequence) {
  const CompiledModel model = Letters();
  ObservationReader reader(model);
  const auto read = [&](const std::string& lengths) {
    const auto joined =
        FromText<v1::JoinedSequences>("observations {text: 'aéa??a'} lengths: " + lengths);
    VITERBI_RETURN_IF_ERROR(reader.StartJoined(joined));
    return Finish(reader);
  };
  ASSERT_EQ(read("[2, 0, 3, 1]"), absl::OkStatus());
  ASSERT_EQ(reader.failures().size(), 1);
  EXPECT_EQ(StepOf(reader.failures().at(2)), 1);
  EXPECT_THAT(read("[2, 1]"), FailsWith("BAD_OBSERVATION", "sum to 3"));
  EXPECT_THAT(read("[7, -1]"), FailsWith("BAD_OBSERVATION", "lengths[1] is -1"));
}

TEST(Observations, ColumnsAreMatchedByNameWithoutACopy) {
  const CompiledModel model = Sensors();
  ObservationReader reader(model);
  const auto column_map = [&](const std::string& text) {
    const auto observations = FromText<v1::Observations>(text);
    EXPECT_EQ(Read(reader, observations), absl::OkStatus());
    EXPECT_EQ(reader.view().data, observations.values().packed().data());
    return std::vector(reader.view().column_map.begin(), reader.view().column_map.end());
  };
  const std::string values = "values {packed: 'abcdef' type: ELEMENT_TYPE_UINT8 shape: ";
  EXPECT_THAT(column_map(values + "[3, 2]} features: ['p', 'q']"), ElementsAre());
  EXPECT_THAT(column_map(values + "[2, 3]} features: ['q', 'id', 'p']"), ElementsAre(2, 0));
  EXPECT_THAT(column_map(values + "[2, 3]} features: ['p', 'q', 'id']"), ElementsAre(0, 1));
  EXPECT_THAT(column_map(values + "[6]} missing_features: 'p'"), ElementsAre(-1, 0));
}

TEST(Observations, AWrongShapeOrNameIsRefused) {
  const CompiledModel model = Sensors();
  ObservationReader reader(model);
  const std::pair<const char*, const char*> cases[] = {
      {"values {values: [1, 2]}", "has shape 2, but must have shape T×2"},
      {"values {values: [1, 2] shape: [1, 2, 1]}", "has shape 1×2×1"},
      {"values {values: [1, 2] shape: [-1, -2]}", "but holds 2 numbers"},
      {"values {packed: 'ab'}", "no known type"},
      {"values {packed: 'abc' type: ELEMENT_TYPE_INT16}", "3 packed bytes"},
      {"values {shape: [999999999999, 0]} missing_features: ['p', 'q']", "no columns"},
      {"values {values: 1} features: 'p'", R"(no column for the model's feature "q")"},
      {"values {values: 1} features: ['p', 'q', 'p']", "columns 1 and 3 both match"},
      {"values {values: 1} features: 'p' missing_features: ['p', 'q']", "also in missing_features"},
      {"values {values: 1} missing_features: 'r'", "not a feature of the model"},
      {"text: 'a'", "a poisson model takes observations.values"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(Read(reader, FromText<v1::Observations>(text)),
                FailsWith("BAD_OBSERVATION", message));
  }
  for (const char* empty : {"", "values {}", "values {shape: [0, 2]}", "text: ''"}) {
    EXPECT_EQ(Read(reader, FromText<v1::Observations>(empty)), absl::OkStatus());
    EXPECT_EQ(reader.view().steps, 0);
  }
}

TEST(Constraints, TakeIndicesNamesAndLabels) {
  const CompiledModel model = Letters();
  Reservation memory;
  const auto convert = [&](const std::string& text) {
    return ToConstraints(model, FromText<v1::Sequence>("constraints {" + text + "}").constraints(),
                         memory);
  };
  const engine::Constraint mixed = convert("first_step: 4 states: 2 names: ['y', 'in']")->at(0);
  EXPECT_EQ(mixed.steps, (engine::StepRange{4, 5}));
  EXPECT_THAT(mixed.states, ElementsAre(2, 1, 0, 1));
  const std::pair<const char*, const char*> cases[] = {
      {"first_step: 4 states: 3", "at step 4: there is no state 3"},
      {"names: 'w'", R"(no state or label "w")"},
      {"first_step: 4", "no state is allowed"},
      {"first_step: -1 states: 0", "no such step"},
      {"first_step: 4 end_step: 4 states: 0", "end_step is 4"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(convert(text).status(), FailsWith("BAD_CONSTRAINT", message));
  }
}

TEST(Options, OutOfRangeAreRefused) {
  for (const char* text : {"n_best: -1", "n_best: 1001", "path_format: 9"}) {
    EXPECT_THAT(ToSequenceOptions(FromText<v1::DecodeOptions>(text)).status(),
                FailsWith("BAD_OPTION", " is "));
  }
  EXPECT_EQ(ToStreamOptions(Letters(), FromText<v1::StreamConfig>("max_lag: 0"))->max_lag_steps, 0);
  EXPECT_THAT(ToStreamOptions(Letters(), FromText<v1::StreamConfig>("max_lag: -1")).status(),
              FailsWith("BAD_OPTION", "max_lag is -1"));
}

TEST(Results, PathsComeInEachFormat) {
  const CompiledModel model = Letters();
  const auto written = [&](v1::PathFormat format) {
    v1::Path path;
    AppendPath(model, format, std::vector{2, 0}, 10, path);
    AppendPath(model, format, std::vector{1}, 12, path);
    return OneLine(path);
  };
  EXPECT_EQ(written(v1::PATH_FORMAT_UNSPECIFIED), "states: 2 states: 0 states: 1");
  EXPECT_EQ(written(v1::PATH_FORMAT_NAMES), R"(names: "z" names: "x" names: "y")");
  EXPECT_EQ(written(v1::PATH_FORMAT_PACKED),
            R"(packed { shape: 3 packed: "\002\000\001" type: ELEMENT_TYPE_UINT8 })");
  EXPECT_EQ(written(v1::PATH_FORMAT_RUNS), R"(runs { first_step: 10 end_step: 11 label: "out" } )"
                                           R"(runs { first_step: 11 end_step: 13 label: "in" })");
}

class EveryFormat : public testing::TestWithParam<v1::PathFormat> {
 protected:
  EveryFormat() {
    std::mt19937 random(1);
    for (int step = 0; step < kSteps; ++step) states_.push_back(random() % 3);
    for (int i = 0; i < 3 * kSteps; ++i) table_.push_back(i);
  }

  std::string WholePath() const {
    v1::Path path;
    AppendPath(model_, GetParam(), states_, 0, path);
    return path.SerializeAsString();
  }

  static void Join(const v1::Array& array, std::vector<double>& numbers) {
    numbers.insert(numbers.end(), array.values().begin(), array.values().end());
    const auto* const packed = reinterpret_cast<const double*>(array.packed().data());
    numbers.insert(numbers.end(), packed, packed + array.packed().size() / sizeof(double));
  }

  static constexpr int kSteps = 100'000;
  const CompiledModel model_ = Letters();
  std::vector<engine::StateId> states_;
  std::vector<double> table_;
};

TEST_P(EveryFormat, AResultWrittenInPiecesIsWholeAndPaidFor) {
  engine::SequenceResult result;
  result.best = {states_, -1};
  result.n_best = {result.best, {{}, -2}};
  result.missing = {{3, 5}};
  result.posteriors = table_;
  v1::DecodeResult message;
  Reservation memory;
  Sliced writer = WriteResult(model_, GetParam(), result, message, memory);
  EXPECT_FALSE(writer.Advance().value());
  ASSERT_EQ(Finish(writer), absl::OkStatus());

  EXPECT_TRUE(message.path().SerializeAsString() == WholePath());
  ASSERT_EQ(message.paths_size(), 2);
  EXPECT_TRUE(message.paths(0).path().SerializeAsString() == WholePath());
  EXPECT_EQ(message.paths(1).log_probability(), -2);
  EXPECT_EQ(message.missing(0).end_step(), 5);
  EXPECT_THAT(message.posteriors().shape(), ElementsAre(kSteps, 3));
  std::vector<double> posteriors;
  Join(message.posteriors(), posteriors);
  EXPECT_TRUE(posteriors == table_);
  EXPECT_FALSE(message.has_filtered());
  EXPECT_GE(memory.bytes(), message.ByteSizeLong());
}

TEST_P(EveryFormat, ALongUpdateIsCutIntoSmallRepliesThatLoseNothing) {
  engine::StreamUpdate update;
  update.first_step = 50;
  update.settled = update.provisional = states_;
  update.forced = {50, 50 + kSteps - 1};
  update.filtered = table_;
  update.log_probability = -1;
  UpdateWriter writer(model_, GetParam(), update);

  const auto steps_in = [](const v1::Path& path) {
    int64_t steps = path.states_size() + path.names_size() + std::ssize(path.packed().packed());
    for (const v1::Run& run : path.runs()) steps += run.end_step() - run.first_step();
    return steps;
  };
  int64_t next_step = 50;
  int64_t guessed = 0;
  std::vector<int64_t> forced;
  std::vector<double> filtered;
  for (bool last = false; !last;) {
    v1::StreamingDecodeResponse reply;
    last = writer.Next(reply);
    EXPECT_LE(reply.ByteSizeLong(), kReplyBytes);
    EXPECT_EQ(reply.first_step(), next_step);
    EXPECT_EQ(reply.has_log_probability(), last);
    next_step += steps_in(reply.path());
    for (const int64_t step : reply.forced()) {
      EXPECT_TRUE(step >= reply.first_step() && step < next_step);
      forced.push_back(step);
    }
    if (!reply.provisional().runs().empty()) {
      EXPECT_EQ(reply.provisional().runs(0).first_step(), 50 + kSteps + guessed);
    }
    guessed += steps_in(reply.provisional());
    Join(reply.filtered(), filtered);
    EXPECT_EQ(filtered.size() % 3, 0);
  }
  EXPECT_EQ(next_step, 50 + kSteps);
  EXPECT_EQ(guessed, kSteps);
  EXPECT_EQ(forced, update.forced);
  EXPECT_TRUE(filtered == table_);
}

INSTANTIATE_TEST_SUITE_P(, EveryFormat,
                         testing::Values(v1::PATH_FORMAT_INDICES, v1::PATH_FORMAT_PACKED,
                                         v1::PATH_FORMAT_NAMES, v1::PATH_FORMAT_RUNS));

TEST(Outputs, EachHasItsFieldsInTheApi) {
  using Field = google::protobuf::FieldDescriptor;
  const auto type = [](const Field* field) { return field ? field->type_name() : "absent"; };
  for (const engine::Output& output : engine::kOutputs) {
    SCOPED_TRACE(output.name);
    EXPECT_EQ(std::string(type(FieldOf<v1::DecodeOptions>(output))), "bool");
    EXPECT_EQ(std::string(type(FieldOf<v1::DecodeResult>(output))),
              output.numbers ? "message" : "double");
    EXPECT_EQ(std::string(type(FieldOf<v1::StreamConfig>(output))),
              output.streamed ? "bool" : "absent");
    EXPECT_EQ(std::string(type(FieldOf<v1::StreamingDecodeResponse>(output))),
              output.streamed ? "message" : "absent");
  }
}

TEST(Checkpoint, ComesBackOnlyIntactAndToTheSameModelAndOptions) {
  const std::string digest = DigestOf({});
  const engine::StreamOptions options{.filtered = true, .max_lag_steps = 0};
  const engine::StreamCheckpoint sent{5, 2, 9, {-1e9, 1e-9}, {0, -2}, 3, {-1, engine::kImpossible}};
  const v1::ResumePoint point = ToResumePoint(sent, digest, options);
  EXPECT_EQ(point.step(), 5);
  const engine::StreamCheckpoint back = FromResumePoint(point, digest, options).value();
  const auto fields = [](const engine::StreamCheckpoint& each) {
    return std::tie(each.settled_steps, each.last_settled_state, each.steps_received,
                    each.leader_score, each.row, each.far_since, each.filter);
  };
  EXPECT_TRUE(fields(back) == fields(sent));

  const auto refusal = [&](auto change) {
    v1::ResumePoint changed = point;
    change(changed, *changed.mutable_checkpoint());
    return FromResumePoint(changed, digest, options).status();
  };
  for (size_t at = 0; at < point.checkpoint().size(); ++at) {
    EXPECT_THAT(refusal([&](auto&, std::string& bytes) { bytes[at] ^= 1; }),
                FailsWith("BAD_CHECKPOINT", "damaged"));
    EXPECT_THAT(refusal([&](auto&, std::string& bytes) { bytes.resize(at); }),
                FailsWith("BAD_CHECKPOINT", "damaged"));
  }
  // A later format, and this one with a field 15.
  for (const std::string newer : {"\3", "\2\x78\1"}) {
    EXPECT_THAT(
        refusal([&](auto&, std::string& bytes) { bytes = newer + Sha256(newer).substr(0, 8); }),
        FailsWith("BAD_CHECKPOINT", "newer release"));
  }
  EXPECT_THAT(refusal([](v1::ResumePoint& changed, auto&) { changed.set_step(6); }),
              FailsWith("BAD_CHECKPOINT", "from step 5"));
  EXPECT_THAT(FromResumePoint(point, DigestOf(Parsed(R"({"scores": {}})")), options).status(),
              FailsWith("BAD_CHECKPOINT", "another model"));
  EXPECT_THAT(FromResumePoint(point, digest, {.filtered = true}).status(),
              FailsWith("BAD_CHECKPOINT", "max_lag 0"));
}

TEST(Errors, CarryReasonStepAndRetryInAShortValidMessage) {
  const v1::Error error = ToError(
      WithReason(absl::FailedPreconditionError("\xff\n" + std::string(9000, 'x')), "NO_PATH", 0));
  EXPECT_EQ(error.code(), 9);
  EXPECT_EQ(error.reason(), "NO_PATH");
  EXPECT_TRUE(error.has_step());
  EXPECT_FALSE(error.retryable());
  EXPECT_THAT(error.message(), testing::StartsWith(R"(\xff\x0axx)"));
  EXPECT_LE(error.message().size(), 2000);
  EXPECT_TRUE(ToError(absl::UnavailableError("")).retryable());
  EXPECT_TRUE(ToError(MarkRetryable(absl::ResourceExhaustedError(""))).retryable());
}

}  // namespace
}  // namespace viterbi::convert
