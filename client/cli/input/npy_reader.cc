#include <fmt/format.h>
#include <fmt/ranges.h>

#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <utility>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/cli/input/cell_reader.h"
#include "client/cli/input/table.h"
#include "client/cli/input/values.h"
#include "common/reading/cells.h"
#include "common/status_macros.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

absl::Status Refuse(const std::string& message) { return absl::InvalidArgumentError(message); }

absl::Status CutShort(const Source& source) {
  return source.status().ok() ? Refuse("the .npy file is cut short") : source.status();
}

struct NpyHeader {
  // float16 is given as UINT16.
  v1::ElementType type = v1::ELEMENT_TYPE_UNSPECIFIED;
  bool half = false;
  bool big_endian = false;
  int64_t item_bytes = 0;
  bool fortran_order = false;
  std::vector<int64_t> shape;
  int64_t bytes = 0;
};

// The text between `open` and `close` after 'key': in the header, which is a Python dict.
std::string_view Entry(std::string_view header, std::string_view key, char open, char close) {
  const size_t colon = header.find(':', std::min(header.find(key), header.size()));
  if (colon == std::string_view::npos) return "?";
  const std::string_view rest = Trimmed(header.substr(colon + 1));
  if (open == 0) return rest.substr(0, rest.find(close));
  return rest.starts_with(open) ? rest.substr(1, rest.find(close, 1) - 1) : "?";
}

absl::StatusOr<NpyHeader> ReadHeader(Source& source) {
  if (!source.FillTo(12) || !source.buffered().starts_with("\x93NUMPY")) {
    return source.status().ok() ? Refuse("this is not an .npy file") : source.status();
  }
  const size_t size_bytes = source.buffered()[6] == 1 ? 2 : 4;
  uint32_t size = 0;
  std::memcpy(&size, source.buffered().data() + 8, size_bytes);
  if (size > (1 << 20) || !source.FillTo(8 + size_bytes + size)) return CutShort(source);
  // Other writers use double quotes, and Python 2 wrote 4 as "4L".
  const std::string text = absl::StrReplaceAll(
      std::string(source.buffered().substr(8 + size_bytes, size)), {{"\"", "'"}, {"L", ""}});
  source.Consume(8 + size_bytes + size);

  const std::map<std::string_view, v1::ElementType> types = {
      {"b1", v1::ELEMENT_TYPE_UINT8},   {"u1", v1::ELEMENT_TYPE_UINT8},
      {"i1", v1::ELEMENT_TYPE_INT8},    {"u2", v1::ELEMENT_TYPE_UINT16},
      {"i2", v1::ELEMENT_TYPE_INT16},   {"u4", v1::ELEMENT_TYPE_UINT32},
      {"i4", v1::ELEMENT_TYPE_INT32},   {"u8", v1::ELEMENT_TYPE_UINT64},
      {"i8", v1::ELEMENT_TYPE_INT64},   {"f2", v1::ELEMENT_TYPE_UINT16},
      {"f4", v1::ELEMENT_TYPE_FLOAT32}, {"f8", v1::ELEMENT_TYPE_FLOAT64}};
  const std::string dtype(Entry(text, "'descr'", '\'', '\''));
  // NumPy also knows a type by its name or its letter, with or without a byte order.
  const std::string code = absl::StrReplaceAll(
      dtype.substr(std::min(dtype.find_first_not_of("<>=|"), dtype.size())), {{"uint8", "u1"},
                                                                              {"uint16", "u2"},
                                                                              {"uint32", "u4"},
                                                                              {"uint64", "u8"},
                                                                              {"int8", "i1"},
                                                                              {"int16", "i2"},
                                                                              {"int32", "i4"},
                                                                              {"int64", "i8"},
                                                                              {"float16", "f2"},
                                                                              {"float32", "f4"},
                                                                              {"float64", "f8"},
                                                                              {"bool", "b1"},
                                                                              {"d", "f8"}});
  const auto type = types.find(code == "f" ? "f4" : code);
  if (type == types.end()) {
    return Refuse(
        fmt::format("the array's dtype is {}; save plain numbers, as with x.astype(float)",
                    dtype == "?" ? "structured" : Quoted(dtype)));
  }
  NpyHeader header;
  header.type = type->second;
  header.half = type->first == "f2";
  header.big_endian = dtype[0] == '>';
  header.bytes = header.item_bytes = type->first[1] - '0';
  const std::string_view order = Entry(text, "'fortran_order'", 0, ',');
  header.fortran_order = order.starts_with("True");
  bool valid = header.fortran_order || order.starts_with("False");
  const std::string shape(Entry(text, "'shape'", '(', ')'));
  for (const auto axis : absl::StrSplit(shape, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    const int64_t length = ParseIndex({axis.data(), axis.size()}).value_or(-1);
    header.shape.push_back(length);
    valid = valid && length >= 0 && !__builtin_mul_overflow(header.bytes, length, &header.bytes);
  }
  if (!valid) return Refuse("the .npy header is damaged");
  return header;
}

// What a file of this type holds for `number`: -999.9 is another number as a float32.
double AsStored(double number, const NpyHeader& header) {
  if (header.half) return static_cast<float>(Eigen::half(number));
  return header.type == v1::ELEMENT_TYPE_FLOAT32 ? static_cast<float>(number) : number;
}

// One axis of sequences × steps × columns.
struct Axis {
  int64_t length = 1;
  // In items.
  int64_t stride = 0;
};

class NpyReader final : public Reader {
 public:
  NpyReader(ReaderSetup setup, NpyHeader header, const std::vector<Axis>& axes,
            std::vector<size_t> columns, std::vector<const reading::Vocabulary*> names)
      : source_(setup.source),
        header_(std::move(header)),
        sequences_(axes[0]),
        steps_(axes[1]),
        columns_(axes[2]),
        chosen_(std::move(columns)),
        names_(std::move(names)) {
    layout_ = std::move(setup.layout);
    layout_.many_sequences = header_.shape.size() == 3;
    layout_.steps = sequences_.length * steps_.length;
    in_step_order_ = (columns_.length == 1 || columns_.stride == 1) &&
                     (steps_.length == 1 || steps_.stride == columns_.length) &&
                     (sequences_.length == 1 || !header_.fortran_order);
    takes_rows_whole_ = in_step_order_ && std::ssize(chosen_) == columns_.length &&
                        std::ranges::adjacent_find(chosen_, std::greater_equal()) == chosen_.end();
    for (const std::string& text : setup.options.missing_values) {
      if (const auto number = reading::ParseNumber(text))
        missing_.push_back(AsStored(*number, header_));
    }
  }

  absl::StatusOr<bool> Next(int64_t max_steps, Block& block) override {
    if (sequence_ == sequences_.length) {
      if (!in_step_order_) source_.Consume(header_.bytes);
      in_step_order_ = true;
      if (source_.FillTo(1)) return Refuse("more data follows the array; save one array to a file");
      VITERBI_RETURN_IF_ERROR(source_.status());
      return false;
    }
    block.steps = std::min(max_steps, steps_.length - step_);
    VITERBI_RETURN_IF_ERROR(ReadBytes(block.steps, *block.values.mutable_packed()));
    Convert(block);
    block.sequence = std::to_string(sequence_);
    step_ += block.steps;
    block.ends_sequence = step_ == steps_.length;
    if (block.ends_sequence) {
      step_ = 0;
      ++sequence_;
    }
    return true;
  }

 private:
  absl::Status ReadBytes(int64_t steps, std::string& bytes) {
    const size_t item = header_.item_bytes;
    const size_t row = columns_.length * item;
    if (takes_rows_whole_) {
      bytes.reserve(steps * row);
      while (bytes.size() < steps * row) {
        if (!source_.FillTo(1)) return CutShort(source_);
        const std::string_view piece = source_.buffered().substr(0, steps * row - bytes.size());
        bytes += piece;
        source_.Consume(piece.size());
      }
      return absl::OkStatus();
    }
    // When a step's numbers lie apart, the whole array has to be in memory.
    if (!in_step_order_ && !source_.FillTo(header_.bytes)) return CutShort(source_);
    bytes.resize(steps * chosen_.size() * item);
    char* out = bytes.data();
    for (int64_t step = step_; step < step_ + steps; ++step) {
      if (in_step_order_ && !source_.FillTo(row)) return CutShort(source_);
      const int64_t first =
          in_step_order_ ? 0 : sequence_ * sequences_.stride + step * steps_.stride;
      for (const size_t column : chosen_) {
        std::memcpy(out, &source_.buffered()[(first + column * columns_.stride) * item], item);
        out += item;
      }
      if (in_step_order_) source_.Consume(row);
    }
    return absl::OkStatus();
  }

  void Convert(Block& block) const {
    v1::Array& values = block.values;
    values.set_type(header_.type);
    std::string& bytes = *values.mutable_packed();
    for (auto at = bytes.begin(); header_.big_endian && at != bytes.end();
         at += header_.item_bytes) {
      std::reverse(at, at + header_.item_bytes);
    }
    if (!header_.half && missing_.empty() && names_.empty()) return;
    std::vector<double> numbers = ToDoubles(values);
    for (double& number : numbers) {
      if (header_.half)
        number = static_cast<float>(std::bit_cast<Eigen::half>(static_cast<uint16_t>(number)));
      if (std::ranges::count(missing_, number) > 0) number = kMissing;
      const size_t index = &number - numbers.data();
      const reading::Vocabulary* names = names_.empty() ? nullptr : names_[index % names_.size()];
      if (names == nullptr) continue;
      const int32_t symbol = names->ReadNumber(number);
      if (symbol == reading::Vocabulary::kRefused && block.fault.ok()) {
        block.fault = Refuse(names->Explain(fmt::format("{}", number)));
        block.fault_step = index / names_.size();
      }
      number = symbol < 0 ? kMissing : symbol;
    }
    SetValues(numbers, values);
  }

  Source& source_;
  const NpyHeader header_;
  const Axis sequences_;
  const Axis steps_;
  const Axis columns_;
  const std::vector<size_t> chosen_;
  // For each column, set if its numbers are symbols' names. Empty if none is.
  const std::vector<const reading::Vocabulary*> names_;
  std::vector<double> missing_;
  bool in_step_order_ = false;
  bool takes_rows_whole_ = false;
  int64_t sequence_ = 0;
  int64_t step_ = 0;
};

}  // namespace

MaybeReader OpenNpy(ReaderSetup setup) {
  VITERBI_ASSIGN_OR_RETURN(NpyHeader header, ReadHeader(setup.source));
  const std::string shape = fmt::format("({})", fmt::join(header.shape, ", "));
  const size_t rank = header.shape.size();
  if (rank < 1 || rank > 3) {
    return Refuse(
        fmt::format("the array's shape is {}; it must be (steps), (steps, columns) or "
                    "(sequences, steps, columns)",
                    shape));
  }
  std::vector<const reading::Vocabulary*> names = setup.wanted.mixed;
  if (setup.wanted.symbols != nullptr) names = {setup.wanted.symbols};
  for (const reading::Vocabulary*& symbols : names) {
    const std::optional<bool> are_names =
        symbols == nullptr ? false : symbols->numbering().AreNames(setup.options.symbols);
    if (!are_names) {
      return Refuse(
          "the model's symbols are named by numbers, so the array could hold their names or their "
          "indices from 0; pass --symbols names or --symbols indices");
    }
    if (!*are_names) symbols = nullptr;
  }
  if (std::ranges::count(names, nullptr) == std::ssize(names)) names.clear();
  std::vector<Axis> axes(rank);
  for (uint64_t i = 0, stride = 1; i < rank; ++i) {
    const size_t axis = header.fortran_order ? i : rank - 1 - i;
    axes[axis] = {header.shape[axis], static_cast<int64_t>(stride)};
    stride *= header.shape[axis];
  }
  if (rank == 1) axes.emplace_back();
  if (rank < 3) axes.emplace(axes.begin());
  if (setup.options.transpose && rank > 1) std::swap(axes[1], axes[2]);

  const int64_t wanted = std::ssize(setup.layout.columns);
  if (setup.options.columns.empty() && axes[2].length != wanted) {
    return Refuse(
        fmt::format("the model takes {} column(s), but the array's shape is {}; {}", wanted, shape,
                    axes[1].length == wanted ? "if each column is a step, pass --transpose"
                                             : "choose columns with --columns"));
  }
  if (header.bytes == 0) {
    axes[0].length = rank == 3 ? 0 : 1;
    axes[1].length = 0;
  }
  if (setup.options.columns.empty()) setup.options.columns = {fmt::format("1-{}", wanted)};
  VITERBI_ASSIGN_OR_RETURN(ColumnRoles roles,
                           AssignColumns({{}, static_cast<size_t>(axes[2].length)}, setup));
  return std::make_unique<NpyReader>(std::move(setup), std::move(header), axes,
                                     std::move(roles.observed), std::move(names));
}

}  // namespace viterbi::cli
