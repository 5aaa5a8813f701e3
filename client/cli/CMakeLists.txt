find_package(Eigen3 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)

viterbi_library(viterbi_cli
  PUBLIC viterbi_client viterbi_common absl::time
  PRIVATE absl::flat_hash_map absl::flat_hash_set absl::str_format absl::strings Eigen3::Eigen
          fmt::fmt gRPC::grpc++ Threads::Threads ZLIB::ZLIB ${CSV_LIBRARY})
target_include_directories(viterbi_cli SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})

add_executable(viterbi main.cc)
target_link_libraries(viterbi PRIVATE viterbi_cli CLI11::CLI11)
target_compile_definitions(viterbi PRIVATE VITERBI_VERSION="${PROJECT_VERSION}")
# CLI11 is slow to optimise. -O0 would give the whole program unoptimised copies of std::string.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O1)
