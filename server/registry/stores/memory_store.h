#pragma once

#include <memory>

#include "server/registry/stores/store.h"

namespace viterbi::registry {

// Keeps nothing past the process's end. What it holds counts against `meter`, which may be null.
std::unique_ptr<Store> MakeMemoryStore(MemoryMeter* meter);

}  // namespace viterbi::registry
