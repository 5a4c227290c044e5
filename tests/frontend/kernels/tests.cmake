# A module of its own, so that only the tests of users' pipelines pay for loading Halide.
add_library(test_pipelines MODULE ${CMAKE_CURRENT_LIST_DIR}/pipelines.cpp)
target_include_directories(test_pipelines PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(test_pipelines PRIVATE sinter::halide sinter_warnings)
target_compile_options(test_pipelines PRIVATE -O0)
sinter_test_needs(kernel_test.cpp test_pipelines)
set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/kernel_test.cpp PROPERTY COMPILE_DEFINITIONS
  SINTER_STORED_KERNEL="${CMAKE_CURRENT_LIST_DIR}/kernel_version_1.json"
  SINTER_EXPORTED_BERT="${CMAKE_CURRENT_LIST_DIR}/../onnx/exported/bert_script.onnx")
sinter_test_needs(to_halide_test.cpp test_pipelines)
# The module calls the copy of the library that the tests hold.
target_link_options(sinter_tests PRIVATE
  "LINKER:--export-dynamic-symbol=_ZN*6sinter*" "LINKER:--export-dynamic-symbol=_ZT*6sinter*")

if(SINTER_BUILD_EXAMPLES)
  add_test(NAME halide_example COMMAND halide_example ${CMAKE_CURRENT_BINARY_DIR})
  set_tests_properties(halide_example PROPERTIES
    ENVIRONMENT "SINTER_CACHE_DIR=${PROJECT_BINARY_DIR}/cache;POCL_CACHE_DIR=${PROJECT_BINARY_DIR}/cache-pocl"
    PASS_REGULAR_EXPRESSION "cpu: agrees.*opencl: agrees.*metal: wrote [1-9][0-9]* kernels")
endif()
