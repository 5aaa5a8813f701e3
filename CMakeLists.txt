cmake_minimum_required(VERSION 3.25)
project(viterbi VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "A gRPC service that decodes hidden Markov models")

option(VITERBI_TESTS "Build the tests and benchmarks" ON)

include(cmake/compiler.cmake)
include(cmake/libraries.cmake)
include(cmake/targets.cmake)

add_subdirectory(common)
add_subdirectory(proto)
add_subdirectory(server)
add_subdirectory(client)
include(cmake/install.cmake)
if(VITERBI_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
