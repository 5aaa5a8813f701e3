#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <charconv>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/text.h"
#include "server/convert/arrays.h"
#include "server/convert/model/fields.h"
#include "server/convert/model/model_file.h"
#include "server/convert/model/parameters.h"
#include "server/convert/status.h"

namespace viterbi::convert {
namespace {

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    const size_t bytes = CodePointSize(text);
    if (bytes == 0) return false;
    text.remove_prefix(bytes);
  }
  return true;
}

const Field* FindField(const google::protobuf::Descriptor& type, std::string_view name) {
  for (int i = 0; i < type.field_count(); ++i) {
    if (type.field(i)->name() == name || type.field(i)->json_name() == name) return type.field(i);
  }
  return nullptr;
}

std::string Expectation(const Field& field) {
  switch (KindOf(field)) {
    case FieldKind::kArray:
      return "plain nested lists of numbers";
    case FieldKind::kGroup:
      return "an object";
    case FieldKind::kGroups:
      return "a list of objects";
    case FieldKind::kNames:
      return "a list of names in quotes";
    case FieldKind::kName:
      return "a name in quotes";
    case FieldKind::kFlag:
      return "true or false";
    case FieldKind::kChoice:
      break;
  }
  return "one of " + absl::StrJoin(NamesOf(*field.enum_type()), ", ");
}

// Builds a Model from RapidJSON's events. It stops at the first event that does not fit the schema,
// which also bounds the parser's recursion.
class ModelBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, ModelBuilder> {
 public:
  ModelBuilder(v1::Model& model, Reservation& memory) : model_(model), memory_(memory) {}

  // Why an event returned false. INVALID_ARGUMENT still lacks the line and column.
  const absl::Status& status() const { return status_; }
  // The start of the key, number or quoted text at fault, if it was one.
  const char* text_at_fault() const { return text_at_fault_; }

  bool StartObject() {
    if (groups_.empty()) {
      groups_.push_back({&model_, "", {}});
      return true;
    }
    if (kind_ == FieldKind::kGroups && !open_lists_.empty()) return StartEntry();
    if (kind_ != FieldKind::kGroup) return Unexpected("an object");
    const auto* oneof = field_->real_containing_oneof();
    if (oneof != nullptr && reflection().HasOneof(message(), oneof)) {
      return Fail(absl::StrFormat("%s and %s are given; keep only one %s field",
                                  reflection().GetOneofFieldDescriptor(message(), oneof)->name(),
                                  field_->name(), oneof->name()));
    }
    groups_.push_back({reflection().MutableMessage(&message(), field_), FieldPath() + ".", {}});
    return true;
  }

  bool EndObject(rapidjson::SizeType /*count*/) {
    const Field* list = groups_.back().list;
    groups_.pop_back();
    if (list != nullptr) {
      field_ = list;
      kind_ = FieldKind::kGroups;
      open_lists_ = {reflection().FieldSize(message(), list)};
    }
    return true;
  }

  bool Key(const char* data, rapidjson::SizeType size, bool /*copy*/) {
    return At(data, ChooseField({data, size}));
  }

  bool StartArray() {
    if (groups_.empty()) return Unexpected("a list");
    if (kind_ == FieldKind::kArray && open_lists_.empty()) {
      array_ = static_cast<v1::Array*>(reflection().MutableMessage(&message(), field_));
    } else if (kind_ == FieldKind::kArray) {
      if (open_lists_.size() == kMaxAxes) return Fail(FieldPath() + " is nested too deeply");
      if (!array_->values().empty() && std::ssize(open_lists_) == array_->shape_size()) {
        return Fail(ElementPath() + " is a list, but the entries before it are numbers");
      }
    } else if (!field_->is_repeated() || !open_lists_.empty()) {
      return Unexpected("a list");
    }
    open_lists_.push_back(0);
    if (array_ != nullptr && array_->shape_size() < std::ssize(open_lists_)) {
      array_->add_shape(kNotYetKnown);
    }
    return true;
  }

  bool EndArray(rapidjson::SizeType count) {
    open_lists_.pop_back();
    if (array_ != nullptr) {
      int64_t& length = (*array_->mutable_shape())[static_cast<int>(open_lists_.size())];
      if (length != kNotYetKnown && length != count) {
        return Fail(absl::StrFormat("%s has %d entries, but the lists before it have %d",
                                    ElementPath(), count, length));
      }
      length = count;
    }
    if (open_lists_.empty()) {
      array_ = nullptr;
    } else {
      ++open_lists_.back();
    }
    return true;
  }

  bool RawNumber(const char* data, rapidjson::SizeType size, bool /*copy*/) {
    return At(data, array_ != nullptr ? AddNumber({data, size}) : Unexpected("a number"));
  }

  bool String(const char* data, rapidjson::SizeType size, bool /*copy*/) {
    return At(data, array_ != nullptr ? AddNumber({data, size}) : SetText({data, size}));
  }

  bool Bool(bool value) {
    if (groups_.empty() || kind_ != FieldKind::kFlag) return Unexpected(value ? "true" : "false");
    reflection().SetBool(&message(), field_, value);
    return true;
  }

  // As in protobuf's JSON, a field that is null is absent.
  bool Null() { return (!groups_.empty() && open_lists_.empty()) || Unexpected("null"); }

 private:
  static constexpr int64_t kNotYetKnown = -1;

  struct Group {
    Message* message;
    std::string prefix;
    std::vector<const Field*> seen;
    // The field that it is an entry of, if it is one.
    const Field* list = nullptr;
  };

  Message& message() { return *groups_.back().message; }
  const google::protobuf::Reflection& reflection() { return *message().GetReflection(); }
  std::string FieldPath() const { return absl::StrCat(groups_.back().prefix, field_->name()); }

  std::string ElementPath() const {
    std::string path = FieldPath();
    for (const int64_t index : open_lists_) absl::StrAppendFormat(&path, "[%d]", index);
    return path;
  }

  // An object in a list. EndObject takes the list up again.
  bool StartEntry() {
    // The entry and the messages in it.
    constexpr size_t kEntryBytes = 1024;
    if (!Take(kEntryBytes)) return false;
    groups_.push_back(
        {reflection().AddMessage(&message(), field_), ElementPath() + ".", {}, field_});
    open_lists_.clear();
    return true;
  }

  bool ChooseField(std::string_view name) {
    Group& group = groups_.back();
    const auto& type = *group.message->GetDescriptor();
    field_ = FindField(type, name);
    if (field_ == nullptr) {
      return Fail(absl::StrFormat("unknown field %s; the fields here are %s",
                                  Quoted(group.prefix + std::string(name)),
                                  absl::StrJoin(NamesOf(type), ", ")));
    }
    if (std::ranges::count(group.seen, field_) > 0) return Fail(FieldPath() + " is given twice");
    group.seen.push_back(field_);
    kind_ = KindOf(*field_);
    return true;
  }

  // Bare or quoted. RapidJSON's own conversion is not exact, so it hands over the digits.
  bool AddNumber(std::string_view text) {
    if (std::ssize(open_lists_) != array_->shape_size()) {
      return Fail(ElementPath() + " is a number, but the entries before it are lists");
    }
    double number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc() || end != text.end()) {
      return Fail(absl::StrFormat("%s is %s, which is not a number that float64 can hold",
                                  ElementPath(), Quoted(text)));
    }
    auto& values = *array_->mutable_values();
    if (values.size() == values.Capacity()) {
      // Only the half of the new block that is written while the old one lives becomes resident.
      const int added = std::max(values.size(), 16);
      if (!Take(added * sizeof(double))) return false;
      values.Reserve(values.size() + added);
    }
    values.AddAlreadyReserved(number);
    ++open_lists_.back();
    return true;
  }

  bool SetText(std::string_view text) {
    if (groups_.empty()) return Unexpected("text");
    if (!IsUtf8(text)) return Fail(ElementPath() + " is not valid UTF-8; save the file as UTF-8");
    if (kind_ == FieldKind::kChoice) {
      const auto* value =
          field_->enum_type()->FindValueByName(absl::AsciiStrToUpper(std::string(text)));
      if (value == nullptr) return Unexpected(Quoted(text));
      reflection().SetEnum(&message(), field_, value);
      return true;
    }
    const bool in_list = !open_lists_.empty();
    if (kind_ != (in_list ? FieldKind::kNames : FieldKind::kName)) return Unexpected(Quoted(text));
    if (!Take(2 * sizeof(std::string) + text.size())) return false;
    if (in_list) {
      reflection().AddString(&message(), field_, std::string(text));
      ++open_lists_.back();
    } else {
      reflection().SetString(&message(), field_, std::string(text));
    }
    return true;
  }

  bool Take(size_t bytes) {
    status_ = memory_.Grow(bytes);
    return status_.ok();
  }

  bool At(const char* text, bool succeeded) {
    if (!succeeded) text_at_fault_ = text;
    return succeeded;
  }

  bool Unexpected(const std::string& found) {
    if (groups_.empty()) return Fail("a model file holds one JSON object, not " + found);
    return Fail(absl::StrFormat("%s is %s, but %s must be %s", ElementPath(), found,
                                open_lists_.empty() ? "it" : FieldPath(), Expectation(*field_)));
  }

  bool Fail(const std::string& message) {
    status_ = absl::InvalidArgumentError(message);
    return false;
  }

  v1::Model& model_;
  Reservation& memory_;
  absl::Status status_;
  const char* text_at_fault_ = nullptr;
  std::vector<Group> groups_;
  // The field whose value comes next or is being read.
  const Field* field_ = nullptr;
  FieldKind kind_ = FieldKind::kGroup;
  v1::Array* array_ = nullptr;
  // The entries so far in each list that is open, outermost first.
  std::vector<int64_t> open_lists_;
};

// RapidJSON says what it wanted. For the slips that people make, say what they wrote.
std::string SyntaxCause(rapidjson::ParseErrorCode code, std::string_view text, size_t offset) {
  const std::string_view rest = text.substr(offset);
  const size_t previous = text.substr(0, offset).find_last_not_of(" \t\r\n");
  if (previous == std::string_view::npos && rest.empty()) return "the file is empty";
  if (rest.empty()) return "the file ends before the model does; is it cut short?";
  if (text.substr(0, 4).find('\0') != std::string_view::npos) {
    return "this looks like UTF-16; save the file as UTF-8";
  }
  if (rest[0] == '/' || rest[0] == '#') return "JSON allows no comments";
  if (rest[0] == '\'' || rest.starts_with("“")) return "JSON needs straight double quotes";
  if ((rest[0] == ']' || rest[0] == '}') && previous != std::string_view::npos &&
      text[previous] == ',') {
    return "JSON allows no comma after the last entry";
  }
  return absl::StrFormat("%s Found %s", rapidjson::GetParseError_En(code),
                         Quoted(rest.substr(0, std::min<size_t>(rest.find_first_of("\r\n"), 20))));
}

absl::Status ErrorAt(std::string_view text, size_t offset, const std::string& cause) {
  const std::string_view before = text.substr(0, offset);
  const std::string_view line = before.substr(before.find_last_of("\r\n") + 1);
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };
  return BadModel(absl::StrFormat("line %d, column %d: %s",
                                  std::ranges::count(before, line_end) + 1,
                                  std::ranges::count_if(line, starts_character) + 1, cause));
}

}  // namespace

absl::StatusOr<v1::Model> ParseModelFile(std::string_view text, Reservation& memory) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());

  // Parsing a copy in place is quicker than having each number copied out.
  VITERBI_RETURN_IF_ERROR(memory.Grow(text.size()));
  std::string copy(text);
  rapidjson::InsituStringStream stream(copy.data());
  v1::Model model;
  ModelBuilder builder(model, memory);
  constexpr unsigned kFlags = rapidjson::kParseInsituFlag | rapidjson::kParseNanAndInfFlag |
                              rapidjson::kParseNumbersAsStringsFlag;
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream, builder);
  VITERBI_RETURN_IF_ERROR(memory.Resize(memory.bytes() - text.size()));

  if (absl::IsInvalidArgument(builder.status())) {
    // With no text at fault, the parser stands just past the bracket or word.
    const char* const at_fault = builder.text_at_fault();
    return ErrorAt(text, at_fault != nullptr ? at_fault - copy.data() : result.Offset() - 1,
                   std::string(builder.status().message()));
  }
  VITERBI_RETURN_IF_ERROR(builder.status());
  if (result.IsError()) {
    const size_t offset = std::min(result.Offset(), text.size());
    return ErrorAt(text, offset, SyntaxCause(result.Code(), text, offset));
  }
  if (stream.Tell() < text.size()) return ErrorAt(text, stream.Tell(), "a NUL byte is not JSON");
  return model;
}

}  // namespace viterbi::convert
