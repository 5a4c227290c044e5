sinter_test_needs(viewer_test.cpp sinter_cli)
set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/viewer_test.cpp PROPERTY COMPILE_DEFINITIONS
  SINTER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
