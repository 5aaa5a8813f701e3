find_package(PostgreSQL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(sqlite3 REQUIRED IMPORTED_TARGET sqlite3)
viterbi_library(viterbi_registry
                PUBLIC viterbi_convert
                PRIVATE absl::str_format absl::time PostgreSQL::PostgreSQL PkgConfig::sqlite3
                        Threads::Threads)
