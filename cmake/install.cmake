# `cmake --install build` and `cpack --config build/CPackConfig.cmake`.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS viterbi-server viterbi COMPONENT programs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/viterbi)
set_target_properties(viterbi_client PROPERTIES EXPORT_NAME client)
set_target_properties(viterbi_proto PROPERTIES EXPORT_NAME proto)
install(TARGETS viterbi_client viterbi_proto EXPORT viterbi-targets COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT viterbi-targets NAMESPACE viterbi:: DESTINATION ${package_folder}
        COMPONENT development)
# The protos lie beside their headers, where `protoc -I PREFIX/include` finds them.
install(DIRECTORY client/cpp/include/viterbi proto/viterbi ${PROJECT_BINARY_DIR}/proto/viterbi
        TYPE INCLUDE COMPONENT development FILES_MATCHING PATTERN *.h PATTERN *.proto)
write_basic_package_version_file(viterbi-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/viterbi-config.cmake ${PROJECT_BINARY_DIR}/viterbi-config-version.cmake
        DESTINATION ${package_folder} COMPONENT development)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_CONTACT "The viterbi project")
set(CPACK_PACKAGE_DESCRIPTION
    "The server, the command-line client, the protos and the C++ client library.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Only for building against the C++ client. gRPC's CMake package insists on its protoc plugins.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "libabsl-dev, libgrpc++-dev, libprotobuf-dev, protobuf-compiler-grpc")
include(CPack)
