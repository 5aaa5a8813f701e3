#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "client/cpp/credentials.h"
#include "viterbi/client/arrays.h"
#include "viterbi/client/errors.h"

namespace viterbi::client {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

template <typename... T>
void ExpectRoundTrips() {
  const auto expect = [](auto most) {
    const std::vector values = {std::numeric_limits<decltype(most)>::lowest(), most};
    EXPECT_THAT(*Numbers(Pack(values)), ElementsAre(values[0] * 1.0, values[1] * 1.0));
  };
  (expect(std::numeric_limits<T>::max()), ...);
}

TEST(Arrays, EveryTypeSurvivesPacking) {
  ExpectRoundTrips<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t, float,
                   double>();
}

TEST(Arrays, RefusesBytesThatFitNoType) {
  v1::Array array;
  array.set_packed("abc");
  EXPECT_FALSE(Numbers(array).ok());
  array.set_type(v1::ELEMENT_TYPE_UINT16);
  EXPECT_FALSE(Numbers(array).ok());
}

TEST(Arrays, StatesAreNotReadFromNames) {
  v1::Path path;
  path.add_names("Rainy");
  EXPECT_FALSE(States(path).ok());
  path.clear_names();
  *path.mutable_packed() = Pack(std::vector{1e300});
  EXPECT_FALSE(States(path).ok());
}

TEST(Arrays, SlicesByStepInEveryForm) {
  v1::Observations rows = Values(std::vector<float>{1, 2, 3, 4, 5, 6}, 2);
  rows.add_features("x");
  *rows.mutable_transitions() = Pack(std::vector<float>{7, 8, 9}, {3, 1, 1});
  const v1::Observations tail = Slice(rows, 1, 99);
  EXPECT_THAT(*Numbers(tail.transitions()), ElementsAre(8, 9));
  EXPECT_THAT(tail.values().shape(), ElementsAre(2, 2));
  EXPECT_THAT(*Numbers(tail.values()), ElementsAre(3, 4, 5, 6));
  EXPECT_THAT(tail.features(), ElementsAre("x"));

  v1::Observations flat;
  for (const double value : {7, 8, 9}) flat.mutable_values()->add_values(value);
  EXPECT_THAT(Slice(flat, 1, 2).values().values(), ElementsAre(8));
  EXPECT_THAT(Slice(Tokens({"a", "b", "c"}), 2, 3).tokens().values(), ElementsAre("c"));
  EXPECT_EQ(StepCount(Text("a中é😀z")), 5);
  EXPECT_EQ(Slice(Text("a中é😀z"), 1, 4).text(), "中é😀");
  EXPECT_EQ(StepCount(Slice(rows, 5, 4)), 0);
}

TEST(Errors, StepZeroDiffersFromNoStep) {
  v1::Error error;
  error.set_code(9);
  EXPECT_FALSE(ErrorOf(StatusOf(error)).has_step());
  error.set_step(0);
  EXPECT_TRUE(ErrorOf(StatusOf(error)).has_step());
}

TEST(Credentials, OnlyThisMachineIsLoopback) {
  for (const char* target : {"127.0.0.1:1", "127.8.9.1", "LocalHost:1", "[::1]:1", "unix:/run/v",
                             "dns:///localhost:1", "ipv4:127.0.0.1:1,127.0.0.2:2"}) {
    EXPECT_TRUE(IsLoopback(target)) << target;
  }
  for (const char* target :
       {"192.0.2.1:1", "127.0.0.1.example:1", "localhost.example:1", "[2001:db8::1]:1", "",
        "dns://192.0.2.1/localhost:1", "ipv4:127.0.0.1:1,192.0.2.1:2"}) {
    EXPECT_FALSE(IsLoopback(target)) << target;
  }
}

TEST(Credentials, ATokenCrossesANetworkOnlyEncryptedOrByChoice) {
  ClientOptions options;
  options.address = "decoder.example:50051";
  options.token = "secret";
  EXPECT_THAT(ReadCredentials(options).status().ToString(),
              AllOf(HasSubstr("--allow-cleartext-token"), Not(HasSubstr("secret"))));
  options.tls = true;
  EXPECT_TRUE(ReadCredentials(options).ok());
  options.tls = false;
  options.allow_cleartext_token = true;
  EXPECT_TRUE(ReadCredentials(options).ok());
}

TEST(Credentials, ReadsATokenFileAsEditorsSaveIt) {
  ClientOptions options;
  options.token_file = ::testing::TempDir() + "viterbi-token-" + std::to_string(getpid());
  for (const char* text : {"secret", "secret\n", "\xEF\xBB\xBF secret \r\n\r\n"}) {
    std::ofstream(options.token_file) << text;
    EXPECT_EQ(ReadCredentials(options)->authorization, "Bearer secret");
  }
  for (const char* text : {"", "\n", "secret\nsecret2\n", "secret\xC3\xA9"}) {
    std::ofstream(options.token_file) << text;
    EXPECT_THAT(ReadCredentials(options).status().ToString(),
                AllOf(HasSubstr(options.token_file), Not(HasSubstr("secret"))));
  }
  std::remove(options.token_file.c_str());
  EXPECT_THAT(ReadCredentials(options).status().ToString(), HasSubstr("No such file"));
}

TEST(Credentials, NamesAMisusedTlsFile) {
  ClientOptions options;
  options.tls_ca_file = "/dev/null";
  EXPECT_THAT(ReadCredentials(options).status().ToString(), HasSubstr("no CERTIFICATE"));
  options.tls_cert_file = "client.crt";
  EXPECT_THAT(ReadCredentials(options).status().ToString(), HasSubstr("--tls-key"));
}

}  // namespace
}  // namespace viterbi::client
