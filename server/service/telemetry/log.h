#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

// The server's log, on stderr. Any text may be given: it is escaped, so an entry is always one line
// of printable ASCII. Logging never waits for stderr; if that falls far behind, old entries go.
namespace viterbi::service {

enum class LogFormat { kText, kJson };
enum class LogLevel { kDebug, kInfo, kWarning, kError };

// A name and a value. One with an empty value is left out.
using LogField = std::pair<const char*, std::string_view>;

// Call once, before anything logs.
void StartLogging(LogFormat format, LogLevel level);
// Writes what is queued. Later entries are dropped.
void StopLogging();

bool ShouldLog(LogLevel level);
void Log(LogLevel level, std::string_view message, std::initializer_list<LogField> fields = {});

// For entries that callers can cause at will: as ShouldLog, but false past 50 a second, unless the
// level in force is kDebug. How many were left out is logged with the next one that passes.
bool ShouldLogRationed(LogLevel level);

}  // namespace viterbi::service
