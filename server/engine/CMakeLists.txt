find_package(Eigen3 CONFIG REQUIRED)
viterbi_library(viterbi_engine
                PUBLIC absl::status absl::statusor
                PRIVATE absl::str_format absl::strings absl::cord Eigen3::Eigen hwy::hwy)
# Every CPU with SSSE3 that is still in service has SSE4 too.
target_compile_definitions(viterbi_engine PUBLIC HWY_DISABLED_TARGETS=HWY_SSSE3)
