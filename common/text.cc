#include "common/text.h"

#include <fmt/core.h>
#include <rapidjson/writer.h>
#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <memory>

#include "absl/strings/str_replace.h"

namespace viterbi {
namespace {

constexpr int32_t kStrayByte = -1;
constexpr std::string_view kReplacement = "\uFFFD";

const uint8_t* Bytes(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

// Calls visit(code point or kStrayByte, its bytes) along `text`.
template <typename Visit>
void ForEachCodePoint(std::string_view text, Visit visit) {
  while (!text.empty()) {
    int32_t code = static_cast<uint8_t>(text.front());
    const ssize_t size = code < 0x80 ? 1 : utf8proc_iterate(Bytes(text), std::ssize(text), &code);
    const std::string_view bytes = text.substr(0, std::max<ssize_t>(size, 1));
    visit(size > 0 ? code : kStrayByte, bytes);
    text.remove_prefix(bytes.size());
  }
}

// Characters that move a terminal's cursor, end a line or reorder what follows, and those that XML
// forbids.
bool IsControl(int32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069) || code == 0xFFFE || code == 0xFFFF;
}

std::string Escape(std::string_view text, std::string_view backslash, bool keep_layout = false) {
  std::string out;
  ForEachCodePoint(text, [&](int32_t code, std::string_view bytes) {
    if (code == '\\') {
      out += backslash;
    } else if (!IsControl(code) || (keep_layout && (code == '\t' || code == '\n'))) {
      out += bytes;
    } else if (code == '\t' || code == '\n') {
      out += code == '\t' ? "\\t" : "\\n";
    } else if (bytes.size() == 1) {
      out += fmt::format("\\x{:02x}", *Bytes(bytes));
    } else {
      out += fmt::format("\\u{:04x}", code);
    }
  });
  return out;
}

// Text that is not UTF-8 comes back unchanged.
std::string Normalized(std::string_view text, int options) {
  uint8_t* mapped = nullptr;
  const ssize_t size = utf8proc_map(Bytes(text), std::ssize(text), &mapped,
                                    static_cast<utf8proc_option_t>(options | UTF8PROC_COMPOSE));
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(mapped, std::free);
  return size < 0 ? std::string(text) : std::string(reinterpret_cast<char*>(mapped), size);
}

// RapidJSON's own StringBuffer starts by adding an offset to a null pointer.
struct JsonSink {
  using Ch = char;
  void Put(char c) { json += c; }
  void Flush() {}
  // The ASCII encoding looks for this beside the stream.
  friend void PutUnsafe(JsonSink& sink, char c) { sink.Put(c); }

  std::string json;
};

template <typename Encoding>
std::string ToJson(std::string_view text) {
  std::string valid;
  ForEachCodePoint(text, [&](int32_t code, std::string_view bytes) {
    valid += code == kStrayByte ? kReplacement : bytes;
  });
  JsonSink sink;
  rapidjson::Writer<JsonSink, rapidjson::UTF8<>, Encoding>(sink).String(valid.data(), valid.size());
  return std::move(sink.json);
}

}  // namespace

std::string EscapeCell(std::string_view text) { return Escape(text, "\\\\"); }

std::string EscapeMessage(std::string_view text) { return Escape(text, "\\"); }

std::string EscapeControls(std::string_view text) { return Escape(text, "\\", true); }

std::string Quoted(std::string_view text) {
  constexpr int kCodePoints = 60;
  return '"' + EscapeCell(Shortened(text.substr(0, 4 * kCodePoints + 4), kCodePoints)) + '"';
}

std::string QuotedList(std::span<const std::string> texts) {
  constexpr size_t kShown = 12;
  std::string list;
  for (const std::string& text : texts.first(std::min(texts.size(), kShown))) {
    list += (list.empty() ? "" : ", ") + Quoted(text);
  }
  if (texts.size() > kShown) list += fmt::format(" and {} more", texts.size() - kShown);
  return list;
}

std::string JsonString(std::string_view text) { return ToJson<rapidjson::UTF8<>>(text); }

std::string AsciiJsonString(std::string_view text) {
  return absl::StrReplaceAll(ToJson<rapidjson::ASCII<>>(text), {{"\x7f", "\\u007F"}});
}

int CodePointSize(std::string_view text) {
  int32_t code = 0;
  return std::max<ssize_t>(utf8proc_iterate(Bytes(text), std::ssize(text), &code), 0);
}

int AccentSize(std::string_view text) {
  if (text.empty() || *Bytes(text) < 0x80) return 0;
  int32_t code = 0;
  const int size = utf8proc_iterate(Bytes(text), std::ssize(text), &code);
  return size > 0 && utf8proc_get_property(code)->combining_class != 0 ? size : 0;
}

bool IsUtf8(std::string_view text) {
  bool valid = true;
  ForEachCodePoint(text, [&](int32_t code, std::string_view) { valid &= code != kStrayByte; });
  return valid;
}

std::string Shortened(std::string_view text, int code_points) {
  std::string out;
  ForEachCodePoint(text, [&](int32_t, std::string_view bytes) {
    if (--code_points >= 0) out += bytes;
  });
  return code_points < 0 ? out + "…" : out;
}

std::string Composed(std::string_view text) { return Normalized(text, UTF8PROC_STABLE); }

std::string InOtherCase(std::string_view letter) {
  int32_t code = 0;
  utf8proc_iterate(Bytes(letter), std::ssize(letter), &code);
  const int32_t lower = utf8proc_tolower(code);
  uint8_t bytes[4];
  return {bytes,
          bytes + utf8proc_encode_char(lower == code ? utf8proc_toupper(code) : lower, bytes)};
}

std::string NameKey(std::string_view name) {
  std::string key = Normalized(name, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
  std::erase_if(key, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '.'; });
  return key;
}

std::optional<int64_t> ParseIndex(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || text.front() == '-') return std::nullopt;
  return value;
}

}  // namespace viterbi
