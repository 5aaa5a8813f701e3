set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Fusing a multiply with an add at the compiler's whim would let a score depend on its place in a
# block.
add_compile_options(-Wall -Wextra -ffp-contract=off)

# For scripts/build-sanitized, which chooses Clang.
set(VITERBI_SANITIZER "" CACHE STRING "address (with undefined and libFuzzer's coverage) or thread")
if(VITERBI_SANITIZER)
  set(sanitizers -fsanitize=${VITERBI_SANITIZER})
  if(VITERBI_SANITIZER STREQUAL address)
    # Clang 14 cannot compile coroutines with the `function` check.
    list(APPEND sanitizers -fsanitize=undefined,fuzzer-no-link -fno-sanitize=function
         -fno-sanitize-recover=all)
  endif()
  add_compile_options(${sanitizers})
  add_link_options(${sanitizers})
  # Highway then falls back on scalars, as with GCC 12. Its emulated vectors take minutes a file.
  add_compile_definitions(HWY_BROKEN_EMU128=1)
  # Tracing the comparisons in the engine's loops would slow them, and guide the fuzzer nowhere.
  set(is_engine $<STREQUAL:$<TARGET_PROPERTY:NAME>,viterbi_engine>)
  add_compile_options($<${is_engine}:-fno-sanitize-coverage=trace-cmp>)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG -gline-tables-only -fno-omit-frame-pointer")
  # An index past the end of a span or a vector often stays inside its allocation.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()
