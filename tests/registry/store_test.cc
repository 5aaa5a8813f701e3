#include "server/registry/stores/store.h"

#include <sys/resource.h>

#include <iterator>
#include <latch>

#include "tests/convert/helpers.h"
#include "tests/registry/scratch.h"

namespace viterbi::registry {
namespace {

using convert::FailsWith;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class StoreTest : public testing::Test {
 protected:
  void Open(const std::string& kind) {
    location_ = kind == "postgres" ? ScratchPostgres::Emptied().url()
                : kind == "sqlite" ? folder_ / "viterbi.db"
                                   : "memory";
    Reopen();
  }

  void Reopen() {
    store_.reset();
    store_ = OpenStore(location_, nullptr).value();
  }

  // The content's first word stands for its digest.
  absl::StatusOr<v1::RegisterModelResponse> TryPut(const std::string& name,
                                                   const std::string& content,
                                                   int64_t max_models = 1000) {
    v1::ModelInfo info;
    info.set_name(name);
    info.set_digest(content.substr(0, content.find(' ')));
    return store_->Put(info, content, max_models);
  }

  int64_t Put(const std::string& name, const std::string& content) {
    return TryPut(name, content).value().info().version();
  }

  // The content, or the failure's reason.
  std::string Get(const ModelKey& key) {
    const auto version = store_->Find(key);
    if (!version.ok()) return ReasonOf(version.status());
    const auto content = store_->Read(*version);
    return content.ok() ? **content : ReasonOf(content.status());
  }

  static std::vector<std::string> Ids(const absl::StatusOr<std::vector<v1::ModelInfo>>& list) {
    std::vector<std::string> ids;
    for (const auto& info : list.value()) {
      ids.push_back(info.name() + "@" + std::to_string(info.version()));
    }
    return ids;
  }

  ScratchFolder folder_;
  std::string location_;
  std::unique_ptr<Store> store_;
};

class EveryStore : public StoreTest, public testing::WithParamInterface<std::string> {
  void SetUp() override { Open(GetParam()); }
};
class DurableStore : public EveryStore {};
class SqliteStore : public StoreTest {
  void SetUp() override { Open("sqlite"); }
};

std::string KindName(const testing::TestParamInfo<std::string>& info) { return info.param; }
INSTANTIATE_TEST_SUITE_P(, EveryStore, testing::Values("memory", "sqlite", "postgres"), KindName);
INSTANTIATE_TEST_SUITE_P(, DurableStore, testing::Values("sqlite", "postgres"), KindName);

TEST_P(EveryStore, ReturnsWhatWasPut) {
  std::string content(2'500'000, '\0');
  for (size_t i = 0; i < content.size(); ++i) content[i] = static_cast<char>(i % 251);
  v1::ModelInfo info;
  info.set_name("123");
  info.set_digest("d");
  info.mutable_create_time()->set_seconds(1'700'000'000);
  info.mutable_create_time()->set_nanos(123'456'000);
  info.set_state_count(2);
  info.set_emission("categorical");
  info.set_column_count(1);
  info.set_symbol_count(3);
  EXPECT_TRUE(store_->Put(info, content, 10).value().created());
  info.set_version(1);
  EXPECT_EQ(store_->Find({"123"}).value().info.DebugString(), info.DebugString());
  EXPECT_TRUE(Get({"123"}) == content);
}

TEST_P(EveryStore, OnlyTheLatestVersionsContentIsNotAddedAgain) {
  EXPECT_EQ(Put("m", "a"), 1);
  EXPECT_FALSE(TryPut("m", "a").value().created());
  EXPECT_EQ(Put("m", "b"), 2);
  EXPECT_EQ(Put("m", "a"), 3);
  EXPECT_EQ(Put("M", "a"), 1);
}

TEST_P(EveryStore, FindsByVersionDigestOrBoth) {
  for (const char* content : {"a 1", "b 2", "a 3", "c 4"}) Put("m", content);
  EXPECT_EQ(Get({"m"}), "c 4");
  EXPECT_EQ(Get({"m", 2}), "b 2");
  EXPECT_EQ(Get({"m", std::nullopt, "a"}), "a 3");
  EXPECT_EQ(Get({"m", 1, "a"}), "a 1");
  for (const ModelKey& key : {ModelKey{"m", 2, "a"}, {"m", 0}, {"m", 5}, {"m", -1}, {"n"}}) {
    EXPECT_EQ(Get(key), "MODEL_NOT_FOUND");
  }
}

TEST_P(EveryStore, NeverUsesAVersionNumberTwice) {
  Put("m", "a");
  Put("m", "b");
  const StoredVersion second = store_->Find({"m"}).value();
  EXPECT_EQ(store_->Delete("m", 2).value(), 1);
  EXPECT_TRUE(absl::IsNotFound(store_->Read(second).status()));
  EXPECT_EQ(Get({"m"}), "a");
  EXPECT_EQ(Put("m", "b"), 3);
  EXPECT_EQ(store_->Delete("m", std::nullopt).value(), 2);
  EXPECT_EQ(store_->Delete("m", std::nullopt).value(), 0);
  EXPECT_EQ(Put("m", "b"), 4);
}

TEST_P(EveryStore, ListsInByteOrder) {
  for (const char* name : {"b", "a_1", "a-2", "B", "gone"}) Put(name, "a");
  Put("b", "b");
  Put("b", "c");
  ASSERT_TRUE(store_->Delete("gone", 1).ok());
  EXPECT_THAT(Ids(store_->ListLatest("", 9)), ElementsAre("B@1", "a-2@1", "a_1@1", "b@3"));
  EXPECT_THAT(Ids(store_->ListLatest("B", 2)), ElementsAre("a-2@1", "a_1@1"));
  EXPECT_THAT(Ids(store_->ListVersions("b", 1, 1)), ElementsAre("b@2"));
}

TEST_P(EveryStore, RefusesModelsPastTheLimitUntilOneIsDeleted) {
  Put("m", "a");
  EXPECT_THAT(TryPut("n", "a", 1).status(), FailsWith("TOO_MANY_MODELS", "--max-models"));
  EXPECT_TRUE(TryPut("m", "a", 1).ok());
  ASSERT_TRUE(store_->Delete("m", 1).ok());
  EXPECT_TRUE(TryPut("n", "a", 1).ok());
}

TEST_P(EveryStore, TellsWhichNamesChanged) {
  for (const char* name : {"same", "deleted"}) Put(name, "a");
  const int64_t revision = store_->ChangesAfter(0).value().revision;
  Put("same", "a");
  Put("added", "a");
  ASSERT_TRUE(store_->Delete("deleted", 1).ok());
  const Changes changes = store_->ChangesAfter(revision).value();
  EXPECT_THAT(changes.names, testing::UnorderedElementsAre("added", "deleted"));
  EXPECT_THAT(store_->ChangesAfter(changes.revision).value().names, ElementsAre());
}

TEST_P(EveryStore, RacingRegistrationsGetDistinctVersions) {
  std::vector<int64_t> versions(12);
  {
    std::vector<std::jthread> racers(4);
    for (int racer = 0; racer < 4; ++racer) {
      racers[racer] = std::jthread([&, racer] {
        for (int i = racer; i < 12; i += 4) versions[i] = Put("m", std::to_string(i));
      });
    }
  }
  for (int i = 0; i < 12; ++i) EXPECT_EQ(Get({"m", versions[i]}), std::to_string(i));
}

TEST_P(DurableStore, KeepsModelsAndUsedNumbersWhenReopened) {
  Put("m", "a");
  Put("m", "b");
  ASSERT_TRUE(store_->Delete("m", 2).ok());
  Reopen();
  EXPECT_EQ(Get({"m"}), "a");
  EXPECT_EQ(Put("m", "b"), 3);
}

TEST_P(DurableStore, RefusesANewerSchema) {
  RunSql(location_, "UPDATE viterbi_store SET schema_version = 2");
  const std::string message(OpenStore(location_, nullptr).status().message());
  EXPECT_THAT(message, HasSubstr("has schema version 2"));
  EXPECT_THAT(message, Not(HasSubstr("hunter2")));
}

TEST_P(DurableStore, DamageCostsOneModelAndRegisteringItAgainMendsIt) {
  Put("m", "a");
  Put("other", "a");
  RunSql(location_, "UPDATE viterbi_parts SET content = sha256 WHERE name = 'm'");
  EXPECT_EQ(Get({"m"}), "STORE_DAMAGED");
  EXPECT_EQ(Get({"other"}), "a");
  EXPECT_EQ(Put("m", "a"), 2);
  EXPECT_EQ(Get({"m"}), "a");
}

TEST_F(SqliteStore, OverwrittenPagesCostOnlyTheModelOnThem) {
  Put("before", "a");
  Put("m", "a " + std::string(400'000, 'x'));
  Put("after", "a");
  store_.reset();
  std::fstream(location_).seekp(200'000) << std::string(20'000, '\xff');
  Reopen();
  EXPECT_EQ(Get({"m"}), "STORE_DAMAGED");
  EXPECT_EQ(Get({"before"}), "a");
  EXPECT_EQ(Get({"after"}), "a");
  EXPECT_EQ(Put("new", "a"), 1);
}

TEST_F(SqliteStore, AFullDiskFailsOneRegistrationAndCostsNoOtherModel) {
  Put("m", "a");
  rlimit limit = {};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small{500'000, limit.rlim_max};
  signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const absl::Status status = TryPut("m", "b " + std::string(3'000'000, 'x')).status();
  const std::string meanwhile = Get({"m"});
  setrlimit(RLIMIT_FSIZE, &limit);
  EXPECT_THAT(status, FailsWith("STORE_FULL", "no room"));
  EXPECT_EQ(meanwhile, "a");
  EXPECT_EQ(Put("m", "b"), 2);
}

TEST_F(StoreTest, AFileOfAnotherKindIsRefusedAndLeftAlone) {
  const std::string text(2000, 'x');
  folder_.Write("notes.txt", text);
  EXPECT_THAT(std::string(OpenStore(folder_ / "notes.txt", nullptr).status().message()),
              HasSubstr("notes.txt: the model store is damaged: file is not a database"));
  std::ifstream file(folder_ / "notes.txt");
  EXPECT_EQ(std::string(std::istreambuf_iterator(file), {}), text);
}

TEST_F(StoreTest, OnlyOneCallerAtATimeWaitsForASilentDatabase) {
  Database database = SqliteDatabase(folder_ / "viterbi.db");
  int attempts = 0;
  std::latch waiting(1);
  std::latch back(1);
  database.connect = [&, connect = database.connect]() -> decltype(database.connect()) {
    if (++attempts == 2) {
      std::this_thread::sleep_for(std::chrono::seconds(1));
      return StoreUnavailable("timeout expired");
    }
    if (attempts == 3) {
      waiting.count_down();
      back.wait();
    }
    return connect();
  };
  store_ = OpenSqlStore(database).value();
  // A failure closes the only connection.
  ASSERT_FALSE(TryPut("m", "a", 0).ok());
  EXPECT_EQ(Get({"m"}), "STORE_UNAVAILABLE");

  std::jthread patient([&] { EXPECT_EQ(Put("m", "a"), 1); });
  waiting.wait();
  EXPECT_EQ(Get({"m"}), "STORE_UNAVAILABLE");
  back.count_down();
  patient.join();
  EXPECT_EQ(Get({"m"}), "a");
}

TEST_F(StoreTest, NoMessageHoldsAPassword) {
  const ScratchPostgres& postgres = ScratchPostgres::Emptied();
  EXPECT_THAT(OpenStore(postgres.url(), nullptr).value()->description(), Not(HasSubstr("hunter2")));
  for (const std::string& location :
       {postgres.url("secret"), postgres.url("x@secret"), postgres.url("secret%zz"),
        postgres.url("secret/secret"), postgres.url("x@secret/secret"),
        postgres.url() + "&password=secret", "x" + postgres.url("secret"),
        "password=secret host=" + folder_.path(),
        "postgresql://viterbi:secret/postgres?host=" + folder_.path()}) {
    const absl::Status status = OpenStore(location, nullptr).status();
    EXPECT_FALSE(status.ok()) << location;
    EXPECT_THAT(status.ToString(), Not(HasSubstr("secret")));
  }
}

}  // namespace
}  // namespace viterbi::registry
