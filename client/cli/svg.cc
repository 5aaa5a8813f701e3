#include "client/cli/svg.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "common/text.h"

namespace viterbi::cli {
namespace {

std::string EscapeXml(std::string_view text) {
  std::string out;
  for (const char c : EscapeMessage(text)) {
    const bool markup = c == '<' || c == '>' || c == '&' || c == '"' || c == '\'';
    out += markup ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return out;
}

absl::Status CannotWrite(const std::string& path) {
  return absl::DataLossError(fmt::format("cannot write {}: {}", path, std::strerror(errno)));
}

}  // namespace

void Svg::Text(double x, double y, std::string_view text, std::string_view attributes) {
  Markup(fmt::format(R"(<text x="{:.1f}" y="{:.1f}" {}>{}</text>)", x, y, attributes,
                     EscapeXml(text)));
}

void Svg::Path(std::string_view data, std::string_view attributes) {
  if (!data.empty()) Markup(fmt::format(R"(<path d="{}" {}/>)", data, attributes));
}

std::string Svg::Document(double width, double height, std::string_view title) const {
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" )"
      R"(width="{0}" height="{1}" viewBox="0 0 {0} {1}" font-family="sans-serif" font-size="12">)"
      "\n<title>{2}</title>\n"
      R"(<rect width="{0}" height="{1}" fill="#fff"/>)"
      "\n{3}</svg>\n",
      width, height, EscapeXml(title), body_);
}

double RoundInterval(double rough) {
  const double power = std::pow(10, std::floor(std::log10(rough)));
  const double digit = rough / power;
  return power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10);
}

absl::Status CheckWritable(const std::string& path) {
  const std::string folder = std::filesystem::path(path).replace_filename(".");
  if (access(path.c_str(), W_OK) == 0 || (errno == ENOENT && access(folder.c_str(), W_OK) == 0)) {
    return absl::OkStatus();
  }
  return CannotWrite(path);
}

absl::Status SavePlot(const std::string& path, std::string_view document) {
  std::ofstream file(path, std::ios::binary);
  file << document;
  file.close();
  return file ? absl::OkStatus() : CannotWrite(path);
}

}  // namespace viterbi::cli
