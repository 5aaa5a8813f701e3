#pragma once

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include <mutex>
#include <string>
#include <string_view>

#include "server/base/status.h"
#include "server/convert/model/model.h"
#include "server/convert/model/model_file.h"

namespace viterbi::convert {

inline v1::Model Parsed(std::string_view text) {
  Reservation memory;
  return ParseModelFile(text, memory).value();
}

// Unlike ShortDebugString, the same with every release of Protobuf.
inline std::string OneLine(const google::protobuf::Message& message) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  std::string text;
  EXPECT_TRUE(printer.PrintToString(message, &text));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

// Matches an absl::Status.
MATCHER_P2(FailsWith, reason, text, "") {
  return ReasonOf(arg) == reason && std::string(arg.message()).find(text) != std::string::npos;
}

class LimitedMeter : public MemoryMeter {
 public:
  explicit LimitedMeter(size_t limit) : limit_(limit) {}

  absl::Status Take(size_t bytes) override {
    const std::lock_guard lock(mutex_);
    if (used_ + bytes > limit_) return absl::ResourceExhaustedError("over the limit");
    used_ += bytes;
    return absl::OkStatus();
  }

  void GiveBack(size_t bytes) override {
    const std::lock_guard lock(mutex_);
    used_ -= bytes;
  }

  size_t used() const {
    const std::lock_guard lock(mutex_);
    return used_;
  }

 private:
  const size_t limit_;
  mutable std::mutex mutex_;  // Guards used_.
  size_t used_ = 0;
};

}  // namespace viterbi::convert
