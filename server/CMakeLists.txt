viterbi_add_folders()

add_executable(viterbi-server flags.cc main.cc)
target_link_libraries(viterbi-server PRIVATE viterbi_grpc absl::time CLI11::CLI11)
target_compile_definitions(viterbi-server PRIVATE VITERBI_VERSION="${PROJECT_VERSION}")
