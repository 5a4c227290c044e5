# A module of its own, so that only the tests of users' pipelines pay for loading Halide.
add_library(test_pipelines MODULE ${CMAKE_CURRENT_LIST_DIR}/pipelines.cpp)
target_include_directories(test_pipelines PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(test_pipelines PRIVATE sinter::halide sinter_warnings)
target_compile_options(test_pipelines PRIVATE -O0)
sinter_test_needs(kernel_test.cpp test_pipelines)
set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/kernel_test.cpp PROPERTY COMPILE_DEFINITIONS
  SINTER_STORED_KERNEL="${CMAKE_CURRENT_LIST_DIR}/kernel_version_1.json")
