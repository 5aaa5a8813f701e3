// Writes an .npy file as numpy does, and may damage it. An intact one gives its numbers, a cut or
// lengthened one is refused, and any other reads alike in blocks of every size.

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/fuzz/choices.h"
#include "tests/fuzz/reading.h"

namespace viterbi::fuzz {
namespace {

// Numbered 0, 1, 2... in row-major order, modulo what the type holds.
struct Array {
  int NumberAt(int sequence, int step, int column) const {
    return ((sequence * lengths[1] + step) * lengths[2] + column) % (type == "b1" ? 2 : 100);
  }

  std::string type;
  bool big_endian;
  bool fortran_order;
  int rank;
  // Sequences, steps and columns; 1 for an axis that `rank` leaves out.
  std::array<int, 3> lengths;
};

Array ChooseArray(Choices& choices) {
  Array array = {
      choices.OneOf({"f8", "f4", "f2", "b1", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"}),
      choices.Flag(),
      choices.Flag(),
      1 + choices.Below(3),
      {}};
  array.lengths = {array.rank == 3 ? 1 + choices.Below(3) : 1, 1 + choices.Below(9),
                   array.rank > 1 ? 1 + choices.Below(4) : 1};
  return array;
}

std::string Element(const Array& array, int number) {
  uint64_t bits = number;
  if (array.type == "f8") bits = std::bit_cast<uint64_t>(static_cast<double>(number));
  if (array.type[0] == 'f' && array.type != "f8")
    bits = std::bit_cast<uint32_t>(static_cast<float>(number));
  // A float16 has 13 fewer bits of fraction, and a bias that is 112 smaller.
  if (array.type == "f2" && number != 0) bits = (bits >> 13) - (112 << 10);
  std::string bytes(reinterpret_cast<const char*>(&bits), array.type[1] - '0');
  if (array.big_endian) std::ranges::reverse(bytes);
  return bytes;
}

std::string Body(const Array& array) {
  const auto [sequences, steps, columns] = array.lengths;
  std::string body;
  for (int i = 0; i < sequences * steps * columns; ++i) {
    body += Element(
        array, array.fortran_order
                   ? array.NumberAt(i % sequences, i / sequences % steps, i / sequences / steps)
                   : array.NumberAt(0, 0, i));
  }
  return body;
}

std::string Header(const Array& array, const std::vector<int64_t>& shape) {
  return absl::StrCat("{'descr': '", array.big_endian ? ">" : "<", array.type,
                      "', 'fortran_order': ", array.fortran_order ? "True" : "False",
                      ", 'shape': (", absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "",
                      "), }   \n");
}

std::string File(int version, const std::string& header, const std::string& body) {
  const uint32_t size = header.size();
  return "\x93NUMPY" + std::string{static_cast<char>(version), 0} +
         std::string(reinterpret_cast<const char*>(&size), version == 1 ? 2 : 4) + header + body;
}

// How the array is asked for.
struct Request {
  v1::ModelSchema model;
  cli::InputOptions options;
  std::vector<int> columns;
};

Request ChooseRequest(Choices& choices, const Array& array) {
  Request request;
  request.options.transpose = array.rank > 1 && choices.OneIn(3);
  if (choices.OneIn(3)) request.options.missing_values = {"1"};
  request.columns.resize(array.lengths[request.options.transpose ? 1 : 2]);
  std::iota(request.columns.begin(), request.columns.end(), 0);
  if (choices.OneIn(3)) {
    if (choices.Flag()) std::ranges::reverse(request.columns);
    request.columns.resize(1 + choices.Below(request.columns.size()));
    for (const int column : request.columns)
      request.options.columns.push_back(std::to_string(column + 1));
  }
  request.model.add_columns()->set_count(request.columns.size());
  return request;
}

void RequireNumbers(const Reading& reading, const Array& array, const Request& request) {
  const bool transposed = request.options.transpose;
  REQUIRE(std::ssize(reading.sequences) == array.lengths[0]);
  for (int sequence = 0; sequence < array.lengths[0]; ++sequence) {
    std::vector<uint64_t> expected;
    for (int step = 0; step < array.lengths[transposed ? 2 : 1]; ++step) {
      for (const int column : request.columns) {
        const int number = transposed ? array.NumberAt(sequence, column, step)
                                      : array.NumberAt(sequence, step, column);
        expected.push_back(
            Reading::Bits(number == 1 && !request.options.missing_values.empty() ? NAN : number));
      }
    }
    REQUIRE(reading.sequences[sequence].numbers == expected);
  }
}

void Check(Choices choices) {
  const Array array = ChooseArray(choices);
  const Request request = ChooseRequest(choices, array);
  const int version = 1 + choices.Below(3);
  const int few_steps = 1 + choices.Below(3);
  const auto read = [&](const std::string& file, int64_t block_steps) {
    return Read(file, ".npy", request.model, request.options, block_steps);
  };
  std::vector<int64_t> shape(array.lengths.begin() + (array.rank < 3),
                             array.lengths.end() - (array.rank == 1));
  const std::string body = Body(array);
  std::string file = File(version, Header(array, shape), body);

  switch (choices.Below(4)) {
    case 0: {
      const absl::StatusOr<Reading> reading = read(file, few_steps);
      REQUIRE(reading.ok());
      return RequireNumbers(*reading, array, request);
    }
    case 1:
      file.resize(choices.Flag() ? file.size() + 1 : 1 + choices.Below(file.size() - 1));
      return REQUIRE(!read(file, few_steps).status().message().empty());
    default:
      while (choices.OneIn(3)) shape[choices.Below(shape.size())] = choices.OddInteger();
      std::string header = Header(array, shape);
      while (choices.Flag()) choices.Damage(header);
      file = File(version, header, choices.OneIn(4) ? "" : body);
      while (choices.OneIn(3)) choices.Damage(file);
      // Without its first byte it is a table, for another target.
      if (file.starts_with('\x93')) REQUIRE(Agree(read(file, 4096), read(file, few_steps)));
  }
}

}  // namespace
}  // namespace viterbi::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  viterbi::fuzz::Check({data, size});
  return 0;
}
