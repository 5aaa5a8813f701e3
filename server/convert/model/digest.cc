#include "server/convert/model/digest.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <memory>

#include "absl/strings/escaping.h"
#include "server/convert/arrays.h"
#include "server/convert/model/fields.h"

namespace viterbi::convert {
namespace {

class Hasher {
 public:
  Hasher() {
    if (EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) != 1) std::abort();
  }

  void AddBytes(const void* data, size_t size) { EVP_DigestUpdate(context_.get(), data, size); }
  void AddInteger(int64_t integer) { AddBytes(&integer, sizeof integer); }
  void AddText(const std::string& text) {
    AddInteger(std::ssize(text));
    AddBytes(text.data(), text.size());
  }

  std::string Finish() {
    std::string hash(SHA256_DIGEST_LENGTH, '\0');
    EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(hash.data()), nullptr);
    return hash;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free};
};

// Whether release 0.1.0 had every field that `message` gives.
bool HasOnlyFirstFields(const Message& message) {
  // Each message's highest field number then. Model's families, from 20 on, are in this list too.
  static const auto* const last_field = new std::map<std::string, int>{
      {"Model", 11},      {"Array", 4},  {"Edges", 4},           {"Categorical", 5},
      {"Gaussian", 3},    {"Scores", 1}, {"GaussianMixture", 4}, {"Poisson", 1},
      {"Exponential", 1}, {"Gamma", 2},  {"Bernoulli", 1},       {"Multinomial", 1}};
  const auto last = last_field->find(std::string(message.GetDescriptor()->name()));
  return last != last_field->end() &&
         std::ranges::all_of(GivenFields(message), [&](const Field* field) {
           const bool is_family = field->real_containing_oneof() != nullptr;
           return (field->number() <= last->second || is_family) &&
                  std::ranges::all_of(MessagesIn(message, *field), [](const Message* inner) {
                    return HasOnlyFirstFields(*inner);
                  });
         });
}

void AddArray(const ArrayView& array, bool with_shape, Hasher& hasher) {
  if (with_shape) {
    std::vector<int64_t> axes = array.Axes();
    // These may be left out.
    while (!axes.empty() && axes.back() == 1) axes.pop_back();
    hasher.AddInteger(std::ssize(axes));
    for (const int64_t length : axes) hasher.AddInteger(length);
  }
  hasher.AddInteger(array.size);
  std::array<double, 1024> buffer;
  for (int64_t first = 0; first < array.size; first += std::ssize(buffer)) {
    const auto block = std::span(buffer).first(std::min(std::ssize(buffer), array.size - first));
    array.Read(first, block);
    // Turns -0 into 0, which an integer type cannot tell apart.
    for (double& number : block) number += 0.0;
    hasher.AddBytes(block.data(), block.size_bytes());
  }
}

// Callers pin digests and stores keep them, so this encoding must never change.
void AddGroup(const Message& message, bool with_shapes, Hasher& hasher) {
  const auto& reflection = *message.GetReflection();
  for (const Field* field : GivenFields(message)) {
    hasher.AddInteger(field->number());
    switch (KindOf(*field)) {
      case FieldKind::kArray:
        AddArray(ViewOf(ArrayIn(message, *field), "").value(), with_shapes, hasher);
        break;
      case FieldKind::kGroup:
        AddGroup(GroupIn(message, *field), with_shapes, hasher);
        break;
      case FieldKind::kGroups:
        hasher.AddInteger(reflection.FieldSize(message, field));
        for (const Message* group : MessagesIn(message, *field))
          AddGroup(*group, with_shapes, hasher);
        break;
      case FieldKind::kNames:
        hasher.AddInteger(reflection.FieldSize(message, field));
        for (const std::string& name : NamesIn(message, *field)) hasher.AddText(name);
        break;
      case FieldKind::kName:
        hasher.AddText(reflection.GetString(message, field));
        break;
      case FieldKind::kFlag:
        hasher.AddInteger(reflection.GetBool(message, field));
        break;
      case FieldKind::kChoice:
        hasher.AddInteger(reflection.GetEnumValue(message, field));
        break;
    }
  }
  // No field has this number.
  hasher.AddInteger(0);
}

}  // namespace

std::string DigestOf(const v1::Model& model) {
  Hasher hasher;
  // With the first release's fields alone, the arrays' sizes imply their shapes, which that release
  // therefore left out.
  AddGroup(model, /*with_shapes=*/!HasOnlyFirstFields(model), hasher);
  return "sha256:" + absl::BytesToHexString(hasher.Finish());
}

std::string Sha256(std::string_view bytes) {
  Hasher hasher;
  hasher.AddBytes(bytes.data(), bytes.size());
  return hasher.Finish();
}

}  // namespace viterbi::convert
