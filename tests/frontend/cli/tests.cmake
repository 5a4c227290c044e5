sinter_test_needs(cli_test.cpp sinter_cli)
set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/cli_test.cpp PROPERTY COMPILE_DEFINITIONS
  SINTER_VERSION="${PROJECT_VERSION}")
