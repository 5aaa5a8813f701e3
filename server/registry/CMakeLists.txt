find_package(PostgreSQL REQUIRED)
find_package(SQLite3 REQUIRED)
viterbi_library(viterbi_registry
                PUBLIC viterbi_convert
                PRIVATE absl::str_format absl::time PostgreSQL::PostgreSQL SQLite::SQLite3
                        Threads::Threads)
