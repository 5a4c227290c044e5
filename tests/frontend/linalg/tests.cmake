set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/peer_values_test.cpp PROPERTY COMPILE_DEFINITIONS
  SINTER_LINALG_VALUES="${CMAKE_CURRENT_LIST_DIR}/peer_values.safetensors")

# The setting cannot change within a process.
add_test(NAME without_algorithm_libraries
  COMMAND sinter_tests --gtest_filter=*Factorizations.SystemsOfSeveralPanels*/cpu)
set_tests_properties(without_algorithm_libraries PROPERTIES
  ENVIRONMENT SINTER_ALGORITHM_LIBRARIES=0 PASS_REGULAR_EXPRESSION "PASSED  . 1 test")
