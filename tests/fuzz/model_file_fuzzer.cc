// Reads a model file. A refusal names a line of the file. A model that compiles is written and read
// back as the same model.

#include <algorithm>

#include "server/convert/model/digest.h"
#include "server/convert/model/model_file.h"
#include "tests/fuzz/drive.h"

namespace viterbi::fuzz {
namespace {

void RequirePlace(const absl::Status& refusal, std::string_view text) {
  int line = 0;
  int column = 0;
  REQUIRE(std::sscanf(std::string(refusal.message()).c_str(), "line %d, column %d: ", &line,
                      &column) == 2);
  const auto ends_line = [](char byte) { return byte == '\n' || byte == '\r'; };
  REQUIRE(line >= 1 && line <= std::ranges::count_if(text, ends_line) + 1);
  REQUIRE(column >= 1 && column <= std::ssize(text) + 1);
}

void Check(std::string_view text) {
  Meter meter;
  Reservation memory(&meter);
  const absl::StatusOr<v1::Model> model = convert::ParseModelFile(text, memory);
  if (!Succeeded(model.status())) return RequirePlace(model.status(), text);
  // A store keeps these bytes, and protobuf refuses to read a name that is not UTF-8.
  REQUIRE(v1::Model().ParseFromString(model->SerializeAsString()));
  if (!Succeeded(convert::Compile(*model, {}, &meter).status())) return;

  const absl::StatusOr<std::string> written = convert::WriteModelFile(*model, memory);
  REQUIRE(written.ok());
  const absl::StatusOr<v1::Model> again = convert::ParseModelFile(*written, memory);
  REQUIRE(again.ok());
  REQUIRE(again->SerializeAsString() == model->SerializeAsString());
  REQUIRE(convert::DigestOf(*again) == convert::DigestOf(*model));
}

}  // namespace
}  // namespace viterbi::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  viterbi::fuzz::Check({reinterpret_cast<const char*>(data), size});
  return 0;
}
