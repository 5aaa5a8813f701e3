find_package(Eigen3 CONFIG REQUIRED)
viterbi_library(viterbi_engine
                PUBLIC viterbi_base
                PRIVATE absl::str_format absl::strings Eigen3::Eigen hwy::hwy)
# SSSE3 without SSE4 is out of service. SVE vectors cannot be kept in arrays, as the kernels do.
target_compile_definitions(
  viterbi_engine
  PUBLIC "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
# Their plain loops are left to the compiler's vectoriser.
set_source_files_properties(emissions/composed.cc input/to_doubles.cc PROPERTIES COMPILE_OPTIONS -O3)
# A new emission family needs only its file.
file(GLOB families CONFIGURE_DEPENDS emissions/families/*.cc)
list(TRANSFORM families REPLACE ".*/(.*)\\.cc$" "FAMILY(\\1)")
list(JOIN families "" families)
set_source_files_properties(emissions/family.cc PROPERTIES COMPILE_DEFINITIONS
                                                           "VITERBI_FAMILIES=${families}")
