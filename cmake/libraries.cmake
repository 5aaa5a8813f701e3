# The libraries that several folders share. A folder finds its own others.
find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
# Debian's Protobuf has no package file; newer ones work only through theirs.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
