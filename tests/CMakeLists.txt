find_package(GTest CONFIG REQUIRED)
viterbi_add_folders()
