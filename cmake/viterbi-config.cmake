# Gives find_package(viterbi) the targets viterbi::client and viterbi::proto.
include(CMakeFindDependencyMacro)
find_dependency(absl CONFIG)
# gRPC's package finds Protobuf in the way that its own build did.
find_dependency(gRPC CONFIG)
include(${CMAKE_CURRENT_LIST_DIR}/viterbi-targets.cmake)
