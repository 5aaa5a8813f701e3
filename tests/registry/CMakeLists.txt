viterbi_test(registry_test viterbi_registry)
target_compile_definitions(registry_test PRIVATE TEST_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
