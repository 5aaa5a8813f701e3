#include "server/engine/emissions/family.h"

namespace viterbi::engine {

// The build defines VITERBI_FAMILIES as FAMILY(NAME) for each file in families/.
namespace families {
#define FAMILY(name) Family name();
VITERBI_FAMILIES
#undef FAMILY
}  // namespace families

const std::map<std::string, Family>& Families() {
#define FAMILY(name) {#name, families::name()},
  static const auto* const all = new std::map<std::string, Family>{VITERBI_FAMILIES};
  return *all;
}

}  // namespace viterbi::engine
