#include "server/convert/request/observations.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_format.h"
#include "common/text.h"
#include "server/convert/arrays.h"
#include "server/convert/request/observed_values.h"
#include "server/convert/request/step_data.h"
#include "server/convert/status.h"

namespace viterbi::convert {
namespace {

using engine::ElementType;

// What one Advance reads. A character outside ASCII costs about as much as a token.
constexpr size_t kTokensPerSlice = 4096;
constexpr size_t kBytesPerSlice = size_t{1} << 17;
constexpr int kLengthsPerSlice = 1 << 16;

// A failed sequence's status and its entry in the map.
constexpr size_t kFailureBytes = 512;

// The largest value of the type stays free, to mean missing.
ElementType IndexType(int32_t symbol_count) {
  if (symbol_count <= std::numeric_limits<uint8_t>::max()) return ElementType::kUint8;
  if (symbol_count <= std::numeric_limits<uint16_t>::max()) return ElementType::kUint16;
  return ElementType::kUint32;
}

// A step is a code point, since clients count them, so a letter and its accent cannot be one.
bool IsAccentOfSymbol(const Vocabulary& vocabulary, std::string_view text, size_t position) {
  if (position == 0 || AccentSize(text.substr(position)) == 0) return false;
  size_t letter = position - 1;
  while (letter > 0 && CodePointSize(text.substr(letter)) == 0) --letter;
  return letter + vocabulary.CharacterSize(text.substr(letter)) > position;
}

}  // namespace

absl::Status ObservationReader::Start(const v1::Observations& observations, int64_t first_step) {
  view_ = {.columns = model_.column_count};
  message_ = &observations;
  first_step_ = first_step;
  names_ = nullptr;
  name_count_ = names_read_ = 0;
  joined_ = {};
  if (!failures_.empty()) {
    failures_.clear();
    VITERBI_RETURN_IF_ERROR(memory_.Resize(index_bytes_));
  }
  if (observations.has_values()) {
    VITERBI_ASSIGN_OR_RETURN(view_, ViewOfValues(model_, observations, column_map_, meter_));
    const bool plain = model_.parts.empty() && !model_.vocabulary.numbering().any() &&
                       observations.token_columns().empty();
    return plain || view_.steps == 0 ? absl::OkStatus() : StartColumns(observations);
  }
  if (!observations.token_columns().empty()) return BadObservations("token_columns go with values");
  return ElementCount(observations) > 0 ? StartNames(observations) : absl::OkStatus();
}

absl::Status ObservationReader::StartColumns(const v1::Observations& observations) {
  columns_.assign(model_.column_count, {});
  std::vector<int32_t> feature_of(observations.token_columns().empty() ? 0 : view_.columns, -1);
  for (int32_t feature = 0; feature < model_.column_count && !feature_of.empty(); ++feature) {
    const int32_t column = view_.column_map.empty() ? feature : view_.column_map[feature];
    if (column >= 0) feature_of[column] = feature;
  }
  for (const v1::TokenColumn& given : observations.token_columns()) {
    const int32_t feature =
        given.column() >= 0 && given.column() < view_.columns ? feature_of[given.column()] : -1;
    if (feature < 0 || columns_[feature].tokens != nullptr || given.tokens_size() != view_.steps) {
      return BadObservations(
          absl::StrFormat("token_columns has %d tokens for column %d; each of the model's columns "
                          "may come once, with a token for each of the %d steps",
                          given.tokens_size(), given.column(), view_.steps));
    }
    if (model_.SymbolsOf(feature).count() == 0) {
      return BadObservations(absl::StrFormat(
          "column %s holds text, and not numbers",
          model_.features.empty() ? std::to_string(feature) : Quoted(model_.features[feature])));
    }
    columns_[feature].tokens = &given;
  }
  bool any_names = !observations.token_columns().empty();
  for (int32_t feature = 0; feature < model_.column_count; ++feature) {
    if (columns_[feature].tokens != nullptr ||
        (!view_.column_map.empty() && view_.column_map[feature] < 0))
      continue;
    const std::optional<bool> names =
        AreNames(model_.SymbolsOf(feature).numbering(), observations.integers());
    if (!names) {
      return BadObservations(absl::StrFormat(
          "the symbols of %s are named by numbers, so integers could be their names or their "
          R"(indices from 0; pass symbols="names" or symbols="indices")",
          model_.features.empty() ? "the model" : Quoted(model_.features[feature])));
    }
    any_names |= columns_[feature].numbers_are_names = *names;
  }
  if (!any_names) return absl::OkStatus();
  numbers_ = std::exchange(view_, {.columns = model_.column_count});
  return StartIndices(observations, numbers_.steps);
}

absl::Status ObservationReader::StartJoined(const v1::JoinedSequences& joined) {
  VITERBI_RETURN_IF_ERROR(Start(joined.observations()));
  joined_.message = &joined;
  return absl::OkStatus();
}

absl::Status ObservationReader::StartNames(const v1::Observations& observations) {
  const char* const field = observations.has_text() ? "text" : "tokens";
  if (model_.vocabulary.count() == 0) {
    return BadObservations(
        absl::StrFormat("a %s model takes observations.values, not %s", model_.emission, field));
  }
  if (model_.vocabulary.named_count() == 0) {
    return BadObservations(absl::StrFormat(
        "the model has no categorical.symbols to match the %s to; send symbol indices as values",
        field));
  }
  if (!observations.features().empty() || !observations.missing_features().empty()) {
    return BadObservations(
        absl::StrFormat("features and missing_features go with values, not with %s", field));
  }
  // Each letter of a sentence would be an unknown word.
  if (observations.has_text() && model_.vocabulary.has_unknown() &&
      !model_.vocabulary.is_alphabet()) {
    return BadObservations(
        "a string is read as a symbol per character, but the model's symbols are words; give a "
        "list of tokens, such as text.split(), and a list for each chunk of a stream");
  }
  view_.type = IndexType(model_.vocabulary.count());
  return StartIndices(observations, ElementCount(observations));
}

absl::Status ObservationReader::StartIndices(const v1::Observations& observations, size_t count) {
  const size_t bytes = count * view_.columns * engine::ElementBytes(view_.type);
  // An idle stream should not keep the memory of one long chunk.
  if (bytes > index_bytes_ || index_bytes_ > std::max(2 * bytes, kBytesPerSlice)) {
    indices_.reset();
    index_bytes_ = 0;
    VITERBI_RETURN_IF_ERROR(memory_.Resize(bytes));
    indices_ = std::make_unique_for_overwrite<std::byte[]>(bytes);
    index_bytes_ = bytes;
  }
  view_.data = indices_.get();
  names_ = &observations;
  name_count_ = count;
  return absl::OkStatus();
}

absl::StatusOr<bool> ObservationReader::Advance() {
  if (joined_.message != nullptr) {
    VITERBI_ASSIGN_OR_RETURN(const bool summed, SumLengths());
    if (!summed) return false;
  }
  if (names_read_ < name_count_) {
    const auto read = [&]<typename Index>(Index /*type*/) {
      return names_->has_text() ? ReadText<Index>() : ReadTokens<Index>();
    };
    VITERBI_RETURN_IF_ERROR(names_->has_values()                 ? ReadColumns()
                            : view_.type == ElementType::kUint8  ? read(uint8_t{})
                            : view_.type == ElementType::kUint16 ? read(uint16_t{})
                                                                 : read(uint32_t{}));
    if (names_read_ < name_count_) return false;
  }
  if (joined_.message != nullptr && joined_.length_sum != view_.steps) {
    return BadObservations(
        absl::StrFormat("joined.lengths sum to %d, but the observations have %d steps",
                        joined_.length_sum, view_.steps));
  }
  VITERBI_RETURN_IF_ERROR(AttachStepData(model_, *message_, view_));
  return true;
}

absl::StatusOr<bool> ObservationReader::SumLengths() {
  const auto& lengths = joined_.message->lengths();
  int& next = joined_.lengths_summed;
  for (const int end = next + std::min(lengths.size() - next, kLengthsPerSlice); next < end;
       ++next) {
    if (lengths[next] < 0 ||
        __builtin_add_overflow(joined_.length_sum, lengths[next], &joined_.length_sum)) {
      return BadObservations(absl::StrFormat(
          "joined.lengths[%d] is %d, which cannot be a number of steps", next, lengths[next]));
    }
  }
  return next == lengths.size();
}

template <typename Index>
absl::Status ObservationReader::ReadTokens() {
  auto* const indices = reinterpret_cast<Index*>(indices_.get());
  const auto& tokens = names_->tokens().values();
  const size_t end = std::min(name_count_, names_read_ + kTokensPerSlice);
  for (size_t step = names_read_; step < end; ++step) {
    const int32_t symbol = model_.vocabulary.Read(tokens[step]);
    if (symbol == Vocabulary::kRefused)
      VITERBI_RETURN_IF_ERROR(RefuseToken(model_.vocabulary, tokens[step], step));
    view_.largest_is_missing |= symbol < 0;
    indices[step] = static_cast<Index>(symbol);
  }
  view_.steps = names_read_ = end;
  return absl::OkStatus();
}

absl::Status ObservationReader::ReadColumns() {
  const size_t width = columns_.size();
  const size_t end = std::min(name_count_, names_read_ + kTokensPerSlice / 2 / width + 1);
  const ArrayView array = {numbers_.data, numbers_.type, numbers_.largest_is_missing, 0, {}};
  double* out = reinterpret_cast<double*>(indices_.get()) + names_read_ * width;
  for (size_t step = names_read_; step < end; ++step) {
    for (int32_t feature = 0; const auto& [numbers_are_names, tokens] : columns_) {
      const int32_t column = numbers_.column_map.empty() ? feature : numbers_.column_map[feature];
      const Vocabulary& symbols = model_.SymbolsOf(feature++);
      double& number = *out++ = NAN;
      if (column >= 0) array.Read(step * numbers_.columns + column, {&number, 1});
      if (tokens == nullptr && !numbers_are_names) continue;
      const int32_t symbol =
          tokens != nullptr ? symbols.Read(tokens->tokens(step)) : symbols.ReadNumber(number);
      if (symbol == Vocabulary::kRefused) {
        VITERBI_RETURN_IF_ERROR(RefuseToken(
            symbols, tokens != nullptr ? tokens->tokens(step) : NumberText(number), step));
      }
      number = symbol < 0 ? NAN : static_cast<double>(symbol);
    }
  }
  view_.steps = names_read_ = end;
  return absl::OkStatus();
}

template <typename Index>
absl::Status ObservationReader::ReadText() {
  auto* const indices = reinterpret_cast<Index*>(indices_.get());
  const int32_t* const ascii = model_.vocabulary.ascii();
  const std::string_view text = names_->text();
  size_t position = names_read_;
  int64_t step = view_.steps;
  const size_t end = std::min(text.size(), position + kBytesPerSlice);
  int32_t all_symbols = 0;
  for (size_t lookups = 0; position < end && lookups < kTokensPerSlice; ++step) {
    const auto byte = static_cast<unsigned char>(text[position]);
    int32_t symbol = byte < 0x80 ? ascii[byte] : Vocabulary::kRefused;
    size_t bytes = 1;
    if (symbol == Vocabulary::kRefused) [[unlikely]] {
      ++lookups;
      bytes = std::max(CodePointSize(text.substr(position)), 1);
      const std::string_view character = text.substr(position, bytes);
      symbol = model_.vocabulary.ReadCharacter(character);
      if (IsAccentOfSymbol(model_.vocabulary, text, position)) {
        VITERBI_RETURN_IF_ERROR(
            Refuse("this accent and the letter before it are one of the model's symbols; "
                   R"(compose them, as unicodedata.normalize("NFC", text) does)",
                   step));
      }
      if (symbol == Vocabulary::kRefused)
        VITERBI_RETURN_IF_ERROR(RefuseToken(model_.vocabulary, character, step));
    }
    all_symbols |= symbol;
    indices[step] = static_cast<Index>(symbol);
    position += bytes;
  }
  view_.largest_is_missing |= all_symbols < 0;
  names_read_ = position;
  view_.steps = step;
  return absl::OkStatus();
}

absl::Status ObservationReader::RefuseToken(const Vocabulary& symbols, std::string_view token,
                                            int64_t step) {
  // Only a sequence's first failure is kept, and a message costs far more than a step.
  if (failures_.contains(joined_.sequence) &&
      step < joined_.sequence_start + joined_.message->lengths(joined_.sequence)) {
    return absl::OkStatus();
  }
  return Refuse(
      symbols.Explain(token) + "; give the model an unknown_symbol or missing_symbols to accept it",
      step);
}

absl::Status ObservationReader::Refuse(const std::string& cause, int64_t step) {
  const auto failure = [&](int64_t own_step) {
    return BadObservations(absl::StrFormat("step %d: %s", own_step, cause), own_step);
  };
  if (joined_.message == nullptr) return failure(first_step_ + step);
  // Advance reports lengths that fall short.
  if (step >= joined_.length_sum) return absl::OkStatus();
  while (step >= joined_.sequence_start + joined_.message->lengths(joined_.sequence)) {
    joined_.sequence_start += joined_.message->lengths(joined_.sequence++);
  }
  if (failures_.contains(joined_.sequence)) return absl::OkStatus();
  VITERBI_RETURN_IF_ERROR(memory_.Grow(kFailureBytes));
  failures_.emplace(joined_.sequence, failure(step - joined_.sequence_start));
  return absl::OkStatus();
}

int64_t ElementCount(const v1::Observations& observations) {
  if (observations.has_values()) return SizeOf(observations.values());
  return observations.tokens().values_size() + std::ssize(observations.text());
}

}  // namespace viterbi::convert
