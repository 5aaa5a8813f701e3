#include <bit>
#include <cmath>
#include <map>
#include <random>
#include <set>

#include "server/convert/model/digest.h"
#include "server/convert/model/fields.h"
#include "server/engine/emissions/family.h"
#include "tests/convert/helpers.h"

namespace viterbi::convert {
namespace {

using Fields = std::map<std::string, std::string>;

// A valid file of two states, with `changes` made. An empty value removes a field.
std::string File(Fields changes) {
  changes.insert({{"initial", "[0.6, 0.4]"}, {"transitions", "[[0.7, 0.3], [0.4, 0.6]]"}});
  const bool has_emission = std::ranges::any_of(changes, [](const auto& change) {
    const auto* field = v1::Model::descriptor()->FindFieldByName(change.first);
    return field != nullptr && field->containing_oneof() != nullptr;
  });
  if (!has_emission) changes["gaussian"] = R"({"means": [0, 3], "variances": [1, 1]})";
  std::string text;
  for (const auto& [field, value] : changes) {
    if (value.empty()) continue;
    text.append(text.empty() ? "{\"" : ", \"").append(field).append("\": ").append(value);
  }
  return text + "}";
}

Fields Edges(const std::string& edges) { return {{"transitions", ""}, {"edges", edges}}; }

absl::Status Check(std::string_view text) {
  Reservation memory;
  const absl::StatusOr<v1::Model> model = ParseModelFile(text, memory);
  return model.ok() ? Compile(*model).status() : model.status();
}

std::string Written(const v1::Model& model) {
  Reservation memory;
  return WriteModelFile(model, memory).value();
}

const std::vector<Fields>& ValidModels() {
  static const std::vector<Fields> models = {
      {},
      {{"states", R"(["a\"\n\u0000", "é"])"},
       {"labels", R"(["x", "x"])"},
       {"features", R"(["f"])"}},
      {{"initial", "[0.5, 0.495]"}},
      {{"initial", "[0.33333, 0.33333, 0.33333]"},
       {"transitions", "[[0.33333, 0.33333, 0.33333], [0, 1, 0], [0, 0, 1]]"},
       {"scores", R"({"scale": "LOG"})"}},
      {{"transitions", "[[0.7, 0.2], [0.4, 0.6]]"}, {"final", "[0.1, 1]"}},
      {{"transitions", "[[0.7, 0.3], [0, 0]]"}, {"log_final", "[-Infinity, 0]"}},
      {{"transitions", "[[0.7, 0.3], [0, 0]]"}, {"unnormalized", "true"}},
      {{"transitions", "[[0.7, 0.4], [0.3, 0.6]]"}, {"unnormalized", "true"}},
      {{"transitions", ""}, {"log_transitions", R"([[5, -3.14e100], ["-Infinity", 1e9]])"}},
      Edges(R"({"sources": [1, 0], "targets": [1, 1], "probabilities": [1, 1]})"),
      Edges(R"({"sources": [], "targets": [], "log_weights": []})"),
      {{"scores", R"({"scale": "PROBABILITY"})"}},
      {{"categorical", R"({"log_weights": [[0, 2], [1, -1e30]], "symbols": ["", "b"],
                           "unknown_symbol": "", "missing_symbols": ["N"]})"}},
      {{"gaussian", R"({"means": [0, 3], "covariances": [1, 2]})"}},
      {{"gaussian", R"({"means": [[0, 0], [3, 3]],
                        "covariances": [[[1, 0.5], [0.5000000001, 1]], [[1e12, 0], [0, 1e-12]]]})"}},
      {{"gaussian_mixture", R"({"weights": [[1, 0], [0.5, 0.5]], "means": [[0, 1], [2, 3]],
                                "variances": [[1, 1], [1, 1]]})"}},
      {{"poisson", R"({"rates": [0, 1e7]})"}},
      {{"exponential", R"({"rates": [[1, 2], [3, 4]]})"}},
      {{"gamma", R"({"shapes": [0.5, 2], "rates": [[1], [2]]})"}},
      {{"bernoulli", R"({"probabilities": [[0, 1], [1, 1]]})"}},
      {{"multinomial", R"({"probabilities": [[0, 1], [0.5, 0.5]]})"}},
  };
  return models;
}

TEST(Compile, AcceptsEveryForm) {
  for (const Fields& fields : ValidModels()) {
    EXPECT_EQ(Check(File(fields)), absl::OkStatus()) << File(fields);
  }
}

TEST(Compile, NamesTheFieldIndexAndValueThatBreakARule) {
  const std::pair<Fields, const char*> cases[] = {
      {{{"initial", ""}}, "initial or log_initial is required"},
      {{{"log_initial", "[0, 0]"}}, "initial and log_initial are given"},
      {{{"initial", "[]"}}, "K at least 1"},
      {{{"initial", "[[0.6, 0.4]]"}}, "initial has shape 1×2, but must have shape K"},
      {{{"initial", "[0.6, 0.394]"}}, "initial sums to 0.994"},
      {{{"initial", "[0.6, NaN]"}}, "initial[1] is NaN"},
      {{{"transitions", ""}},
       "transitions or log_transitions or edges or given_transitions is required"},
      {{{"transitions", "[0.7, 0.3, 0.4, 0.6]"}}, "must have shape K×K"},
      {{{"transitions", "[[1, 0, 0], [1, 0, 0]]"}}, "initial makes K = 2"},
      {{{"transitions", "[[0.7, 0.3], [0, 0]]"}}, "transitions[1] sums to 0, not 1"},
      {{{"transitions", "[[1, 0], [1.2, -0.2]]"}}, "transitions[1][1] is -0.2"},
      {{{"transitions", "[[0.7, 0.4], [0.3, 0.6]]"}}, "transposed"},
      {{{"transitions", "[[0.999, 0.002], [0.001, 0.998]]"}}, "transposed"},
      {{{"transitions", "[[0.5, 0.2], [0, 1]]"}, {"final", "[0.1, 0]"}}, "0.8 with its final"},
      {{{"transitions", "[[1, 0], [0, Infinity]]"}, {"unnormalized", "true"}},
       "[1][1] is Infinity"},
      {{{"transitions", ""}, {"log_transitions", "[[0, 2e9], [0, 0]]"}}, "[0][1] is 2e+09"},
      {{{"final", "[1]"}}, "final has shape 1"},
      {{{"final", "[1, 1]"}, {"log_final", "[0, 0]"}}, "final and log_final are given"},
      {Edges(R"({"targets": [0], "log_weights": [0]})"), "edges.sources is required"},
      {Edges(R"({"sources": [0], "targets": [2], "log_weights": [0]})"), "edges.targets[0] is 2"},
      {Edges(R"({"sources": [0.5], "targets": [0], "log_weights": [0]})"), "sources[0] is 0.5"},
      {Edges(R"({"sources": [0], "targets": [0], "log_weights": [0, 0]})"), "makes E = 1"},
      {Edges(R"({"sources": [0, 1, 0], "targets": [1, 1, 1], "log_weights": [0, 0, 0]})"),
       "edges[2] repeats edges[0]: both go from state 0 to 1"},
      {Edges(R"({"sources": [0], "targets": [1], "probabilities": [1]})"), "state 1 sum to 0"},
      {Edges(R"({"sources": [0, 0], "targets": [0, 1], "probabilities": [1, 1]})"), "transposed"},
      {{{"states", R"(["a", "a"])"}}, R"(states[1] is "a", which repeats states[0])"},
      {{{"states", R"(["a"])"}}, "states has 1 names, but must have 2"},
      {{{"labels", R"(["a", ")" + std::string(5000, 'x') + "\"]"}}, "labels[1] has 5000 bytes"},
      {{{"features", R"(["a", "b"])"}}, "features has 2 names, but must have 1"},
      {{{"gaussian", ""}}, "an emission field is required: one of categorical, gaussian"},
      {{{"scores", "{}"}}, "scores.scale is required"},
      {{{"categorical", R"({"probabilities": [[1, 0], [0.5, 0.4]]})"}},
       "categorical.probabilities[1] sums to 0.9"},
      {{{"categorical", R"({"log_weights": [[0], [0]], "symbols": ["a", "b"]})"}}, "has 2 names"},
      {{{"categorical", R"({"log_weights": [[0], [0]], "symbols": ["a"], "unknown_symbol": "?"})"}},
       R"(unknown_symbol is "?")"},
      {{{"categorical",
         R"({"log_weights": [[0], [0]], "symbols": ["a"], "missing_symbols": ["N", "a"]})"}},
       R"(missing_symbols[1] is "a")"},
      {{{"gaussian", R"({"means": [0, 3]})"}}, "gaussian.variances or gaussian.covariances"},
      {{{"gaussian", R"({"means": [0, 3], "variances": [1, 0]})"}}, "gaussian.variances[1] is 0"},
      {{{"gaussian", R"({"means": [0, -Infinity], "variances": [1, 1]})"}}, "[1] is -Infinity"},
      {{{"gaussian", R"({"means": [[0, 0], [3, 3]], "variances": [1, 1]})"}}, "makes D = 2"},
      {{{"gaussian", R"({"means": [[0, 0], [3, 3]], "covariances": [[1, 1], [1, 1]]})"}}, "K×D×D"},
      {{{"gaussian", R"({"means": [[0, 0], [3, 3]],
                         "covariances": [[[1, 0], [0, 1]], [[1, 0.5], [0.4, 1]]]})"}},
       "gaussian.covariances[1] is not symmetric: [0][1] is 0.5 but [1][0] is 0.4"},
      {{{"gaussian_mixture", R"({"weights": [[1], [1]], "means": [[[0, 0]], [[3, 3]]],
                                 "covariances": [[[[1, 0], [0, 1]]], [[[1, 2], [2, 1]]]]})"}},
       "gaussian_mixture.covariances[1][0] is not positive definite"},
      {{{"gaussian_mixture", R"({"weights": [[1], [0.5]]})"}}, "weights[1] sums to 0.5"},
      {{{"poisson", R"({"rates": [1, -1]})"}}, "poisson.rates[1] is -1"},
      {{{"exponential", R"({"rates": [0, 1]})"}}, "exponential.rates[0] is 0"},
      {{{"gamma", R"({"shapes": [1, 0], "rates": [1, 1]})"}}, "gamma.shapes[1] is 0"},
      {{{"gamma", R"({"shapes": [1, 1]})"}}, "gamma.rates is required"},
      {{{"bernoulli", R"({"probabilities": [0, 1.5]})"}, {"unnormalized", "true"}}, "[1] is 1.5"},
      {{{"multinomial", R"({"probabilities": [1, 0.5]})"}}, "probabilities[1] sums to 0.5"},
  };
  for (const auto& [fields, message] : cases) {
    EXPECT_THAT(Check(File(fields)), FailsWith("BAD_MODEL", message)) << message;
  }
}

TEST(Compile, RefusesAMalformedMessage) {
  const auto check = [](auto change) {
    v1::Model model = Parsed(File({}));
    change(*model.mutable_transitions());
    return Compile(model).status();
  };
  EXPECT_THAT(check([](v1::Array& array) { array.set_packed("x"); }),
              FailsWith("BAD_MODEL", "both values and packed"));
  EXPECT_THAT(check([](v1::Array& array) { array.set_shape(0, (int64_t{1} << 62) + 2); }),
              FailsWith("BAD_MODEL", "but holds 4 numbers"));
  EXPECT_THAT(check([](v1::Array& array) { array.MergeFromString("\x78\x01"); }),
              FailsWith("BAD_MODEL", "model.transitions has an unknown field, number 15"));
}

TEST(Compile, CountsAgainstTheMeterUntilTheModelGoes) {
  const v1::Model model = Parsed(File({}));
  LimitedMeter meter(1 << 20);
  {
    const CompiledModel compiled = Compile(model, {}, &meter).value();
    EXPECT_GT(meter.used(), compiled.engine->bytes());
  }
  EXPECT_EQ(meter.used(), 0);
  LimitedMeter small(500);
  EXPECT_TRUE(absl::IsResourceExhausted(Compile(model, {}, &small).status()));
  EXPECT_EQ(small.used(), 0);
  EXPECT_THAT(Compile(model, {.max_states = 1}).status(),
              FailsWith("TOO_MANY_STATES", "--max-states"));
}

TEST(ModelFile, NamesTheLineColumnAndCauseOfAFault) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "line 1, column 1: the file is empty"},
      {"[1]", "holds one JSON object"},
      {"{\r\n \"initial\": [1 2]}", "line 2, column 16"},
      {"{\n\"states\": [\"é\", 5]}", "line 2, column 17: states[1] is a number"},
      {R"({"initial": [1,)", "cut short"},
      {R"({"initial": [1,]})", "no comma after the last"},
      {"{\n// note\n}", "line 2, column 1: JSON allows no comments"},
      {"{'initial': [1]}", "double quotes"},
      {std::string("\xff\xfe{\0}\0", 6), "UTF-16"},
      {std::string("{}   \0{}", 8), "NUL"},
      {"{} {}", "column 4"},
      {R"({"inital": [1]})", R"(unknown field "inital"; the fields here are states, labels)"},
      {R"({"gaussian": {"mean": [1]}})", R"(unknown field "gaussian.mean")"},
      {R"({"log_initial": [0], "logInitial": [0]})", "log_initial is given twice"},
      {R"({"scores": {}, "poisson": {}})", "scores and poisson are given"},
      {R"({"scores": {"scale": "LINEAR"}})", "one of LOG, PROBABILITY"},
      {R"({"initial": 1})", "initial is a number, but it must be plain nested lists"},
      {R"({"initial": [1, null]})", "initial[1] is null"},
      {R"({"initial": [{}]})", "initial[0] is an object"},
      {R"({"initial": ["0,5"]})", R"(initial[0] is "0,5")"},
      {R"({"initial": [1e-999]})", "float64"},
      {R"({"transitions": [[1, 0], [1]]})", "transitions[1] has 1 entries"},
      {R"({"transitions": [[1], 1]})", "transitions[1] is a number"},
      {R"({"transitions": [1, [1]]})", "transitions[1] is a list"},
      {R"({"transitions": [[], [[1]]]})", "transitions[1] has 1 entries"},
      {R"({"initial": )" + std::string(1'000'000, '['), "nested too deeply"},
      {"{\"states\": [\"caf\xe9\"]}", "states[0] is not valid UTF-8"},
      // Newer RapidJSON refuses half a surrogate pair by itself, in other words.
      {R"({"states": ["\udc00"]})", "line 1"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(Check(text), FailsWith("BAD_MODEL", message)) << message;
  }
}

TEST(ModelFile, ReadsTheSameHoweverItWasSaved) {
  const std::string clean = R"({"log_initial": [-Infinity, 1], "scores": {"scale": "LOG"}})";
  const std::string saved =
      "\xef\xbb\xbf{\r\n\t\"scores\": {\"scale\": \"log\"}, \"gamma\": null,\r\n"
      "\"logInitial\": [\"-Infinity\", 10E-1]}\r\n";
  EXPECT_EQ(Parsed(saved).DebugString(), Parsed(clean).DebugString());
}

TEST(ModelFile, KeepsEveryBitOfEveryNumber) {
  std::mt19937_64 random(1);
  v1::Model model;
  auto& values = *model.mutable_log_initial()->mutable_values();
  for (const double edge : {5e-324, 1.7976931348623157e308, 1e23, -0.0}) values.Add(edge);
  while (values.size() < 20'000) {
    if (const auto number = std::bit_cast<double>(random()); std::isfinite(number)) {
      values.Add(number);
    }
  }
  model.mutable_log_initial()->add_shape(values.size());
  EXPECT_TRUE(Parsed(Written(model)).SerializeAsString() == model.SerializeAsString());
}

TEST(ModelFile, AMangledFileIsRefusedOrExportsUnchanged) {
  std::mt19937 random(2);
  const std::string_view pieces[] = {"[",  "]",    "[]", "{", "}", ",",
                                     "\"", "null", "-",  "1", "e", ""};
  int accepted = 0;
  for (int trial = 0; trial < 20'000; ++trial) {
    std::string text = File(ValidModels()[trial % ValidModels().size()]);
    for (int edit = 0; edit <= trial % 3; ++edit) {
      const size_t at = random() % text.size();
      const size_t removed = random() % 3;
      text.replace(at, removed, pieces[random() % std::size(pieces)]);
    }
    if (const absl::Status status = Check(text); !status.ok()) {
      ASSERT_EQ(ReasonOf(status), "BAD_MODEL") << text;
      continue;
    }
    ++accepted;
    ASSERT_EQ(DigestOf(Parsed(Written(Parsed(text)))), DigestOf(Parsed(text))) << text;
  }
  EXPECT_GT(accepted, 100);
}

TEST(Digest, SurvivesExportAndTellsModelsApart) {
  std::set<std::string> digests;
  for (const Fields& fields : ValidModels()) {
    const v1::Model model = Parsed(File(fields));
    EXPECT_EQ(DigestOf(Parsed(Written(model))), DigestOf(model)) << Written(model);
    digests.insert(DigestOf(model));
  }
  EXPECT_EQ(digests.size(), ValidModels().size());
}

TEST(Digest, IgnoresHowArraysWereWritten) {
  v1::Model packed = Parsed(File({{"gaussian", R"({"variances": [[1], [1]]})"}}));
  packed.mutable_gaussian()->mutable_means()->set_type(v1::ELEMENT_TYPE_UINT8);
  packed.mutable_gaussian()->mutable_means()->set_packed(std::string("\0\3", 2));
  EXPECT_EQ(DigestOf(packed), DigestOf(Parsed(File({}))));
}

void ExpectWalkable(const google::protobuf::Descriptor& type) {
  for (int i = 0; i < type.field_count(); ++i) {
    const std::optional<FieldKind> kind = FindKind(*type.field(i));
    EXPECT_TRUE(kind) << "teach the walkers " << type.field(i)->full_name();
    if (kind == FieldKind::kGroup || kind == FieldKind::kGroups) {
      ExpectWalkable(*type.field(i)->message_type());
    }
  }
}

TEST(ModelFields, AreAllOfKindsThatTheWalkersKnow) {
  ExpectWalkable(*v1::Model::descriptor());
  EXPECT_FALSE(FindKind(*v1::ModelInfo::descriptor()->FindFieldByName("version")));
}

TEST(ModelFields, OfferEachFamilyInAModelAndInAPart) {
  for (const auto* holder : {v1::Model::descriptor(), v1::Part::descriptor()}) {
    EXPECT_EQ(holder->FindOneofByName("emission")->field_count(), engine::Families().size());
    for (const auto& [name, family] : engine::Families()) {
      const Field* field = holder->FindFieldByName(name);
      ASSERT_NE(field, nullptr) << name;
      for (const engine::ParameterRule& rule : family.rules) {
        EXPECT_NE(field->message_type()->FindFieldByName(rule.field), nullptr) << rule.field;
      }
    }
  }
}

TEST(ModelFields, ThatAreNewHaveTheirShapesInTheDigest) {
  const auto digest = [](const std::string& emits, const std::string& rates) {
    Reservation memory;
    const std::string file = File({{"emits", emits}, {"poisson", "{\"rates\": " + rates + "}"}});
    return DigestOf(ParseModelFile(file, memory).value());
  };
  EXPECT_NE(digest("[0, 0]", "[[1, 2]]"), digest("[0, 0]", "[1, 2]"));
  EXPECT_EQ(digest("[0, 1]", "[[1], [2]]"), digest("[0, 1]", "[1, 2]"));
  EXPECT_EQ(digest("", "[[1, 2]]"), digest("", "[1, 2]"));
}

}  // namespace
}  // namespace viterbi::convert
