#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace viterbi::cli {

// A picture, drawn back to front. Text is escaped here; `attributes` and markup must be our own.
class Svg {
 public:
  void Text(double x, double y, std::string_view text, std::string_view attributes = "");
  // Draws nothing if `data` is empty.
  void Path(std::string_view data, std::string_view attributes);
  void Markup(std::string_view markup) { (body_ += markup) += '\n'; }

  // The whole file, on white.
  std::string Document(double width, double height, std::string_view title) const;

 private:
  std::string body_;
};

// For an axis: 1, 2 or 5 times a power of ten, and at least `rough`.
double RoundInterval(double rough);

// Says before the work, and without touching the file, whether SavePlot can succeed.
absl::Status CheckWritable(const std::string& path);
absl::Status SavePlot(const std::string& path, std::string_view document);

}  // namespace viterbi::cli
