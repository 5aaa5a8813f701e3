if(NOT VITERBI_SANITIZER)
  viterbi_add_folders()
endif()
