#include "server/convert/model/digest.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <cstdlib>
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

// The shape is left out: in a model that compiles, the arrays' sizes imply it.
void AddArray(const ArrayView& array, Hasher& hasher) {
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
void AddGroup(const Message& message, Hasher& hasher) {
  const auto& reflection = *message.GetReflection();
  for (const Field* field : GivenFields(message)) {
    hasher.AddInteger(field->number());
    switch (KindOf(*field)) {
      case FieldKind::kArray:
        AddArray(ViewOf(ArrayIn(message, *field), "").value(), hasher);
        break;
      case FieldKind::kGroup:
        AddGroup(GroupIn(message, *field), hasher);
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
  AddGroup(model, hasher);
  return "sha256:" + absl::BytesToHexString(hasher.Finish());
}

std::string Sha256(std::string_view bytes) {
  Hasher hasher;
  hasher.AddBytes(bytes.data(), bytes.size());
  return hasher.Finish();
}

}  // namespace viterbi::convert
