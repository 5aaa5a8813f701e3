#include <rapidjson/writer.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/convert/arrays.h"
#include "server/convert/model/fields.h"
#include "server/convert/model/model_file.h"
#include "server/convert/status.h"
#include "server/engine/numeric/types.h"

namespace viterbi::convert {
namespace {

// An output stream for RapidJSON, whose own buffer does arithmetic on a null pointer.
struct Appender {
  using Ch = char;
  void Put(char byte) { text += byte; }
  void Flush() {}

  std::string& text;
};

// Lays a model out as people write one: a field, or a row of a table, per line.
class FileWriter {
 public:
  explicit FileWriter(Reservation& memory) : memory_(memory) {}

  absl::Status WriteGroup(const Message& message, int depth) {
    text_ += '{';
    const char* separator = "";
    for (const Field* field : GivenFields(message)) {
      text_ += std::exchange(separator, ",");
      NewLine(depth + 1);
      absl::StrAppend(&text_, "\"", field->name(), "\": ");
      VITERBI_RETURN_IF_ERROR(WriteValue(message, *field, depth + 1));
    }
    NewLine(depth);
    text_ += '}';
    return absl::OkStatus();
  }

  std::string Finish() { return std::move(text_ += '\n'); }

 private:
  absl::Status WriteValue(const Message& message, const Field& field, int depth) {
    const auto& reflection = *message.GetReflection();
    switch (KindOf(field)) {
      case FieldKind::kArray: {
        VITERBI_ASSIGN_OR_RETURN(const ArrayView array, ViewOf(ArrayIn(message, field),
                                                               std::string(field.name()).c_str()));
        int64_t next = 0;
        return WriteList(array, array.Axes(), next, depth);
      }
      case FieldKind::kGroup:
        return WriteGroup(GroupIn(message, field), depth);
      case FieldKind::kGroups: {
        const char* separator = "[";
        for (const Message* group : MessagesIn(message, field)) {
          VITERBI_RETURN_IF_ERROR(MakeRoom(0));
          text_ += std::exchange(separator, ",");
          NewLine(depth + 1);
          VITERBI_RETURN_IF_ERROR(WriteGroup(*group, depth + 1));
        }
        NewLine(depth);
        text_ += ']';
        break;
      }
      case FieldKind::kNames: {
        const char* separator = "[";
        for (const std::string& name : NamesIn(message, field)) {
          text_ += std::exchange(separator, ", ");
          VITERBI_RETURN_IF_ERROR(WriteName(name));
        }
        text_ += ']';
        break;
      }
      case FieldKind::kName:
        return WriteName(reflection.GetString(message, &field));
      case FieldKind::kFlag:
        text_ += reflection.GetBool(message, &field) ? "true" : "false";
        break;
      case FieldKind::kChoice:
        return WriteName(std::string(reflection.GetEnum(message, &field)->name()));
    }
    return absl::OkStatus();
  }

  absl::Status WriteList(const ArrayView& array, std::span<const int64_t> axes, int64_t& next,
                         int depth) {
    text_ += '[';
    for (int64_t i = 0; i < axes[0]; ++i) {
      VITERBI_RETURN_IF_ERROR(MakeRoom(0));
      if (i > 0) text_ += axes.size() > 1 ? "," : ", ";
      if (axes.size() > 1) {
        NewLine(depth + 1);
        VITERBI_RETURN_IF_ERROR(WriteList(array, axes.subspan(1), next, depth + 1));
      } else {
        double number = 0;
        array.Read(next++, {&number, 1});
        // Quoted, the file stays JSON that any parser reads.
        if (number == engine::kImpossible) {
          text_ += "\"-Infinity\"";
        } else {
          AppendNumberText(number, text_);
        }
      }
    }
    if (axes.size() > 1) NewLine(depth);
    text_ += ']';
    return absl::OkStatus();
  }

  absl::Status WriteName(const std::string& name) {
    constexpr size_t kLongestEscape = 6;
    VITERBI_RETURN_IF_ERROR(MakeRoom(name.size() * kLongestEscape));
    Appender appender{text_};
    rapidjson::Writer<Appender>(appender).String(name.data(), name.size());
    return absl::OkStatus();
  }

  void NewLine(int depth) { (text_ += '\n').append(2 * depth, ' '); }

  // For `bytes`, and for the punctuation and the number that may come before the next call.
  absl::Status MakeRoom(size_t bytes) {
    const size_t needed = text_.size() + bytes + 256;
    if (needed <= text_.capacity()) return absl::OkStatus();
    const size_t capacity = std::max(needed, 2 * text_.capacity());
    VITERBI_RETURN_IF_ERROR(memory_.Grow(capacity - text_.capacity()));
    text_.reserve(capacity);
    return absl::OkStatus();
  }

  Reservation& memory_;
  std::string text_;
};

}  // namespace

absl::StatusOr<std::string> WriteModelFile(const v1::Model& model, Reservation& memory) {
  FileWriter writer(memory);
  VITERBI_RETURN_IF_ERROR(writer.WriteGroup(model, 0));
  return writer.Finish();
}

}  // namespace viterbi::convert
