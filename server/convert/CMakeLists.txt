find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h REQUIRED)

viterbi_library(viterbi_convert
                PUBLIC viterbi_engine viterbi_proto absl::flat_hash_map absl::strings
                PRIVATE absl::str_format absl::cord OpenSSL::Crypto PkgConfig::utf8proc)
target_include_directories(viterbi_convert SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
