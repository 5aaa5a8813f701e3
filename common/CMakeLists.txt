find_package(FastFloat CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h REQUIRED)

viterbi_library(viterbi_common
  PUBLIC absl::flat_hash_map absl::statusor
  PRIVATE absl::strings FastFloat::fast_float fmt::fmt ${UTF8PROC_LIBRARY})
target_include_directories(viterbi_common SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
