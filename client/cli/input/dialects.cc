// The formats that are tables with a specification: bedGraph, WIG, CoNLL-U and ChromHMM's.

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "client/cli/input/table.h"
#include "common/status_macros.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

constexpr Syntax kSpaces = {' ', /*quoting=*/false};
constexpr int64_t kMaxCoordinate = int64_t{1} << 60;

absl::Status Refuse(const std::string& message) { return absl::InvalidArgumentError(message); }

// The lines that are for a genome browser.
bool IsDeclaration(std::string_view line) {
  const std::string_view word = line.substr(0, line.find_first_of(" \t"));
  return Trimmed(line).empty() || line[0] == '#' || word == "track" || word == "browser";
}

class BedGraph final : public Dialect {
 public:
  absl::StatusOr<Line> Judge(std::string_view line) override {
    return IsDeclaration(line) ? Line::kSkipped : Line::kRow;
  }

  absl::Status Locate(const Splitter& row, std::vector<std::string>& carried) override {
    carried.emplace_back(row[1]);
    carried.emplace_back(row[2]);
    if (row[0] != chrom_) {
      chrom_ = row[0];
      end_ = 0;
    }
    const int64_t start = ParseIndex(row[1]).value_or(-1);
    const int64_t last_end = std::exchange(end_, ParseIndex(row[2]).value_or(-1));
    if (start < 0 || end_ <= start)
      return Refuse("the start and the end must be whole numbers, with the end the greater");
    if (start >= last_end) return absl::OkStatus();
    return Refuse(
        fmt::format("{} is before the end of the row above; give one track, without overlaps, in "
                    "the order of sort -k1,1 -k2,2n",
                    start));
  }

 private:
  std::string chrom_;
  int64_t end_ = 0;
};

// Each fixedStep block is a sequence.
class Wig final : public Dialect {
 public:
  absl::StatusOr<Line> Judge(std::string_view line) override {
    if (IsDeclaration(line)) return Line::kSkipped;
    if (line.starts_with("variableStep"))
      return Refuse("only fixedStep is read; save the track as bedGraph");
    if (!line.starts_with("fixedStep")) {
      if (step_ > 0) return Line::kRow;
      return Refuse("a line that starts with fixedStep must come before the values");
    }
    std::map<std::string, std::string> fields = {{"step", "1"}, {"span", "1"}};
    for (const std::string& field : SplitLine(line, kSpaces)) {
      const size_t equals = field.find('=');
      fields[field.substr(0, equals)] = field.substr(equals + 1);
    }
    sequence = fields["chrom"];
    // WIG counts from 1, and BED from 0.
    start_ = ParseIndex(fields["start"]).value_or(0) - 1;
    step_ = ParseIndex(fields["step"]).value_or(0);
    span_ = ParseIndex(fields["span"]).value_or(0);
    if (!sequence.empty() && start_ >= 0 && std::min(step_, span_) > 0 &&
        std::max(step_, span_) < kMaxCoordinate)
      return Line::kNewSequence;
    return Refuse(
        "fixedStep needs a chrom and a start; the start, step and span are whole numbers from 1");
  }

  absl::Status Locate(const Splitter& /*row*/, std::vector<std::string>& carried) override {
    start_ = std::min(start_, kMaxCoordinate);
    carried.push_back(std::to_string(start_));
    carried.push_back(std::to_string(start_ + span_));
    start_ += step_;
    return start_ < kMaxCoordinate ? absl::OkStatus() : Refuse("the position is past 2^60");
  }

 private:
  int64_t start_ = 0;
  int64_t step_ = 0;
  int64_t span_ = 0;
};

class Conllu final : public Dialect {
 public:
  absl::StatusOr<Line> Judge(std::string_view line) override {
    constexpr std::string_view kId = "# sent_id =";
    if (line.starts_with(kId)) sequence = Trimmed(line.substr(kId.size()));
    if (Trimmed(line).empty()) return Line::kNewSequence;
    // "4-5" is a token whose words follow, and "8.1" a word that the sentence leaves out.
    const std::string_view id = line.substr(0, line.find('\t'));
    const bool no_word =
        id.find_first_of("-.") != id.npos && id.find_first_not_of("0123456789-.") == id.npos;
    return line[0] == '#' || no_word ? Line::kSkipped : Line::kRow;
  }
};

}  // namespace

MaybeReader OpenBedGraph(ReaderSetup setup) {
  Source& source = setup.source;
  std::vector<std::string_view> lines;
  // Tabix's header is a comment.
  const auto is_above = [](std::string_view line) {
    return IsDeclaration(line) && !line.starts_with("#chrom");
  };
  while (!(lines = source.Sample(1, Source::kMaxLineBytes)).empty() && is_above(lines[0]) &&
         source.status().ok()) {
    source.SkipTo(source.lines_read() + std::ranges::find_if_not(lines, is_above) - lines.begin());
  }
  VITERBI_RETURN_IF_ERROR(source.status());
  const Syntax syntax = lines.empty() ? kSpaces : IntervalSyntax(lines[0]);
  TableHead head = {syntax, 0,
                    lines.empty() ? std::vector<std::string>(4)
                                  : SplitLine(lines[0].substr(lines[0][0] == '#' ? 1 : 0), syntax)};
  head.width = head.header.size();
  if (head.width < 4)
    return AtLine(source.lines_read() + 1,
                  "bedGraph has a chromosome, a start, an end and a value");
  // bedtools unionbedg writes a value for each track, and may name them.
  const bool named =
      !head.header[1].empty() && !ParseIndex(head.header[1]) && !ParseIndex(head.header[2]);
  if (named) {
    source.SkipTo(source.lines_read() + 1);
  } else {
    head.header = {"chrom", "start", "end", head.width == 4 ? "value" : ""};
    head.header.resize(head.width);
  }
  InputOptions& options = setup.options;
  if (options.columns.empty() && !(named && !setup.wanted.names.empty() && head.width > 4)) {
    if (head.width != 3 + setup.wanted.count) {
      return Refuse(fmt::format(
          "the model takes {} column(s), but each row has {} value(s); choose with --columns",
          setup.wanted.count, head.width - 3));
    }
    options.columns = {fmt::format("4-{}", head.width)};
  }
  if (options.sequence_column.empty()) options.sequence_column = "1";
  if (options.decimal_mark == 0) options.decimal_mark = '.';
  setup.layout.has_coordinates = true;
  return OpenRows(std::move(setup), std::move(head), std::make_unique<BedGraph>());
}

MaybeReader OpenWig(ReaderSetup setup) {
  setup.options.columns = {"1"};
  if (setup.options.decimal_mark == 0) setup.options.decimal_mark = '.';
  setup.layout.has_coordinates = setup.layout.many_sequences = true;
  return OpenRows(std::move(setup), {kSpaces, 1, {"value"}}, std::make_unique<Wig>());
}

MaybeReader OpenConllu(ReaderSetup setup) {
  TableHead head = {
      {'\t', /*quoting=*/false},
      10,
      {"id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"}};
  const auto named = reading::MatchNames(setup.wanted.names, head.header);
  if (setup.options.columns.empty() &&
      (!named.ok() || named->empty() || named->front() == reading::kNoColumn))
    setup.options.columns = {"form"};
  setup.layout.many_sequences = true;
  return OpenRows(std::move(setup), std::move(head), std::make_unique<Conllu>());
}

MaybeReader OpenChromHmm(ReaderSetup setup) {
  const std::vector<std::string_view> lines = setup.source.Sample(1, 4096);
  const std::vector<std::string> title = SplitLine(lines.empty() ? "" : lines[0], {'\t'});
  if (title.size() != 2)
    return AtLine(setup.source.lines_read() + 1,
                  "ChromHMM's files start with a cell type and a chromosome");
  setup.source.SkipTo(setup.source.lines_read() + 1);
  setup.layout.title = title[1];
  setup.options.separator = '\t';
  setup.options.header = Header::kPresent;
  if (setup.bits) setup.options.missing_values.emplace_back("2");
  return OpenTable(std::move(setup));
}

}  // namespace viterbi::cli
