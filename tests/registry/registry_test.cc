#include "server/registry/registry.h"

#include <atomic>

#include "tests/convert/helpers.h"
#include "tests/registry/scratch.h"

namespace viterbi::registry {
namespace {

using convert::FailsWith;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Each rate gives another model.
std::string ModelFile(int rate) {
  return R"({"initial": [1], "transitions": [[1]], "poisson": {"rates": [)" + std::to_string(rate) +
         "]}}";
}

absl::StatusOr<v1::RegisterModelResponse> TryRegister(Registry& registry, const std::string& name,
                                                      const std::string& text) {
  v1::RegisterModelRequest request;
  request.set_name(name);
  request.set_model_file(text);
  return registry.Register(request, nullptr);
}

v1::ModelInfo Register(Registry& registry, const std::string& name, int rate) {
  return TryRegister(registry, name, ModelFile(rate)).value().info();
}

absl::Status Delete(Registry& registry, const std::string& name,
                    std::optional<int64_t> version = std::nullopt) {
  v1::DeleteModelRequest request;
  request.set_name(name);
  if (version) request.set_version(*version);
  return registry.Delete(request).status();
}

v1::GetModelResponse Get(Registry& registry, const std::string& name, v1::ModelView view) {
  v1::GetModelRequest request;
  request.set_name(name);
  request.set_view(view);
  Reservation memory;
  return registry.Get(request, memory).value();
}

// Every page of the list, two entries at a time.
std::vector<std::string> List(Registry& registry, const std::string& name = "") {
  v1::ListModelsRequest request;
  request.set_name(name);
  request.set_page_size(2);
  std::vector<std::string> ids;
  do {
    const v1::ListModelsResponse page = registry.List(request).value();
    for (const auto& info : page.models()) {
      ids.push_back(info.name() + "@" + std::to_string(info.version()));
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return ids;
}

// -1 if it is not in memory.
int64_t Loaded(const Registry& registry, const ModelKey& key) {
  const ModelHandle model = registry.FindLoaded(key);
  return model == nullptr ? -1 : model->info.version();
}

TEST(Registry, ChangesShowAtOnceAndAHandleOutlivesDeletion) {
  const auto registry = Registry::Open({}).value();
  const v1::ModelInfo first = Register(*registry, "m", 1);
  Register(*registry, "m", 2);
  EXPECT_EQ(Loaded(*registry, {"m"}), 2);
  EXPECT_EQ(Loaded(*registry, {"m", std::nullopt, first.digest()}), 1);
  EXPECT_THAT(registry->Load({"m", 2, first.digest()}).status(),
              FailsWith("MODEL_NOT_FOUND", "of version 2 with digest"));

  const ModelHandle held = registry->FindLoaded({"m"});
  ASSERT_TRUE(Delete(*registry, "m", 2).ok());
  EXPECT_EQ(Loaded(*registry, {"m"}), 1);
  EXPECT_EQ(Loaded(*registry, {"m", 2}), -1);
  EXPECT_EQ(held->compiled.engine->states(), 1);
  EXPECT_THAT(Delete(*registry, "m", 2), FailsWith("MODEL_NOT_FOUND", "version 2"));
}

TEST(Registry, ABadNameOrModelChangesNothing) {
  const auto registry = Registry::Open({}).value();
  for (const std::string& name : {std::string(), std::string("../m"), std::string("m@1"),
                                  std::string("m\0", 2), std::string(129, 'm')}) {
    EXPECT_THAT(TryRegister(*registry, name, ModelFile(1)).status(), FailsWith("BAD_NAME", "128"));
  }
  EXPECT_THAT(TryRegister(*registry, "m", ModelFile(-1)).status(),
              FailsWith("BAD_MODEL", "poisson.rates[0] is -1"));
  EXPECT_THAT(List(*registry), ElementsAre());
  EXPECT_EQ(Register(*registry, "m", 1).version(), 1);
}

TEST(Registry, ReturnsAModelAsMessageFileOrNames) {
  const std::string text = R"({"labels": ["x", "x"], "log_initial": [0, -1e30],
      "transitions": [[1, 0], [0, 1]], "categorical": {"log_weights": [[0], [0]],
      "symbols": ["a"], "unknown_symbol": "a", "missing_symbols": ["N"]}})";
  const auto registry = Registry::Open({}).value();
  ASSERT_TRUE(TryRegister(*registry, "m", text).ok());
  EXPECT_EQ(Get(*registry, "m", v1::MODEL_VIEW_MESSAGE).model().DebugString(),
            convert::Parsed(text).DebugString());
  const std::string exported = Get(*registry, "m", v1::MODEL_VIEW_FILE).model_file();
  EXPECT_FALSE(TryRegister(*registry, "m", exported).value().created());
  EXPECT_EQ(convert::OneLine(Get(*registry, "m", v1::MODEL_VIEW_NAMES).names()),
            R"(labels: "x" labels: "x" symbols: "a" unknown_symbol: "a" missing_symbols: "N")");
}

TEST(Registry, FolderModelsAreVersionZeroReadOnlyAndListedWithTheRest) {
  const ScratchFolder folder;
  for (const char* file : {"b.json", "d.json"}) folder.Write(file, ModelFile(1));
  for (const char* file : {"._b.json", "README"}) folder.Write(file, "not a model");
  const auto registry = Registry::Open({.models_folder = folder.path()}).value();
  for (const int rate : {1, 2, 3}) Register(*registry, "c", rate);
  Register(*registry, "a", 1);
  Register(*registry, "e", 1);

  EXPECT_THAT(List(*registry), ElementsAre("a@1", "b@0", "c@3", "d@0", "e@1"));
  EXPECT_THAT(List(*registry, "c"), ElementsAre("c@1", "c@2", "c@3"));
  EXPECT_THAT(List(*registry, "b"), ElementsAre("b@0"));
  EXPECT_EQ(Get(*registry, "b", v1::MODEL_VIEW_MESSAGE).model().poisson().rates().values(0), 1);
  EXPECT_THAT(TryRegister(*registry, "b", ModelFile(2)).status(),
              FailsWith("READ_ONLY_MODEL", "--models"));
  EXPECT_THAT(Delete(*registry, "b"), FailsWith("READ_ONLY_MODEL", "--models"));
  registry->Evict(SIZE_MAX);
  EXPECT_EQ(Loaded(*registry, {"b", 0}), 0);

  folder.Write("bad.json", ModelFile(-1));
  EXPECT_THAT(Registry::Open({.models_folder = folder.path()}).status().ToString(),
              HasSubstr("bad.json: poisson.rates[0] is -1"));
  EXPECT_FALSE(Registry::Open({.models_folder = folder / "absent"}).ok());
}

TEST(Registry, EvictsOldAndIdleModelsFirstAndLoadsThemAgainOnDemand) {
  const ScratchFolder folder;
  convert::LimitedMeter meter(1 << 20);
  const auto registry =
      Registry::Open({.store = folder / "viterbi.db", .meter = &meter, .preload_bytes = 0}).value();
  for (const int rate : {1, 2, 3, 4}) Register(*registry, "m", rate);
  EXPECT_EQ(meter.used(), registry->stats().loaded_bytes);
  const ModelHandle held = registry->FindLoaded({"m", 3});
  EXPECT_EQ(Loaded(*registry, {"m", 1}), 1);

  for (const int64_t version : {2, 1, 4}) {
    const size_t before = meter.used();
    const size_t freed = registry->Evict(1);
    EXPECT_EQ(meter.used(), before - freed);
    EXPECT_EQ(Loaded(*registry, {"m", version}), -1);
  }
  EXPECT_EQ(registry->Evict(1), 0);
  EXPECT_EQ(registry->Load({"m", 1}).value()->info.version(), 1);
  EXPECT_EQ(Loaded(*registry, {"m"}), -1);
  EXPECT_EQ(registry->Load({"m"}).value()->info.version(), 4);
}

TEST(Registry, RacingChangesNeverLeaveAStaleLatest) {
  const auto registry = Registry::Open({}).value();
  Register(*registry, "m", 0);
  const std::jthread loader([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      registry->Evict(SIZE_MAX);
      EXPECT_TRUE(registry->Load({"m"}).ok());
    }
  });
  for (int rate = 1; rate < 300; ++rate) {
    const int64_t version = Register(*registry, "m", rate).version();
    ASSERT_EQ(registry->Load({"m"}).value()->info.version(), version);
    ASSERT_TRUE(Delete(*registry, "m", version).ok());
    ASSERT_EQ(registry->Load({"m"}).value()->info.version(), 1);
  }
}

TEST(Replicas, AgreeAndRideOutADatabaseCrash) {
  ScratchPostgres& postgres = ScratchPostgres::Emptied();
  std::atomic<int> warnings = 0;
  const auto one = Registry::Open({.store = postgres.url()}).value();
  const auto other =
      Registry::Open({.store = postgres.url(), .warn = [&](const auto&) { ++warnings; }}).value();

  Register(*one, "m", 1);
  EXPECT_EQ(other->Load({"m"}).value()->info.version(), 1);
  const v1::ModelInfo second = Register(*one, "m", 2);
  EXPECT_EQ(other->Load({"m", std::nullopt, second.digest()}).value()->info.version(), 2);
  Register(*one, "m", 3);
  EXPECT_TRUE(Eventually([&] { return Loaded(*other, {"m"}) == 3; }));

  postgres.Crash();
  EXPECT_TRUE(Eventually([&] { return warnings == 1; }));
  EXPECT_FALSE(other->stats().store_up);
  other->Evict(SIZE_MAX);
  EXPECT_EQ(other->Load({"m"}).value()->info.version(), 3);
  EXPECT_TRUE(absl::IsUnavailable(other->Load({"m", 1}).status()));
  EXPECT_TRUE(absl::IsUnavailable(TryRegister(*other, "m", ModelFile(4)).status()));
  EXPECT_TRUE(absl::IsUnavailable(Delete(*other, "m")));

  postgres.Start();
  ASSERT_EQ(Delete(*one, "m", 3), absl::OkStatus());
  EXPECT_TRUE(Eventually([&] { return Loaded(*other, {"m"}) == 2 && warnings == 2; }));
  EXPECT_EQ(Loaded(*other, {"m", 3}), -1);
}

}  // namespace
}  // namespace viterbi::registry
