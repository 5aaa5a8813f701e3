#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace viterbi {

// Users' text made harmless for each place that it goes. Bytes that are not UTF-8 cannot break any
// of them.

// For a TSV cell or a terminal: backslashes, control characters and stray bytes become \\, \t, \n,
// \xNN and \uNNNN.
std::string EscapeCell(std::string_view text);
// For a message: escaped likewise, shortened, in quotes.
std::string Quoted(std::string_view text);
// The first few of `texts`, quoted and joined with commas.
std::string QuotedList(std::span<const std::string> texts);
// For a whole message, whose backslashes stay as they are.
std::string EscapeMessage(std::string_view text);
// For a CSV cell, which keeps its tabs and line ends too.
std::string EscapeControls(std::string_view text);
// A JSON string, with its quotes.
std::string JsonString(std::string_view text);
// The same in printable ASCII, for a log.
std::string AsciiJsonString(std::string_view text);

// The bytes of the code point that starts `text`, or 0 if that is not UTF-8.
int CodePointSize(std::string_view text);
// Likewise, but 0 unless it is a mark that combines with the letter before it.
int AccentSize(std::string_view text);
bool IsUtf8(std::string_view text);
// At most `code_points` of `text`, with "…" if it was longer.
std::string Shortened(std::string_view text, int code_points);
// Unicode's composed form, in which macOS's "é" equals everyone else's.
std::string Composed(std::string_view text);
// The one character of `letter` in upper case, or in lower case if it is in upper.
std::string InOtherCase(std::string_view letter);
// A column name without its case, accents' form, spaces, '_', '-' and '.'.
std::string NameKey(std::string_view name);

// The value of text made of decimal digits alone.
std::optional<int64_t> ParseIndex(std::string_view text);

// Debian's Abseil has a string_view of its own.
inline std::string_view MessageOf(const absl::Status& status) {
  return {status.message().data(), status.message().size()};
}

inline std::string_view Trimmed(std::string_view text) {
  while (!text.empty() && (text.front() == ' ' || text.front() == '\t')) text.remove_prefix(1);
  while (!text.empty() && (text.back() == ' ' || text.back() == '\t')) text.remove_suffix(1);
  return text;
}

}  // namespace viterbi
