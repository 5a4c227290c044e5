sinter_test_needs(onnx_test.cpp sinter_cli)
set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/onnx_test.cpp PROPERTY COMPILE_DEFINITIONS
  SINTER_ONNX_OPERATORS="${CMAKE_CURRENT_LIST_DIR}/operators")

add_executable(onnx_cases ${CMAKE_CURRENT_LIST_DIR}/run_cases.cpp)
target_link_libraries(onnx_cases PRIVATE sinter_objects)
add_dependencies(onnx_cases sinter_codegen)

set(SINTER_ONNX_CASES ${PROJECT_SOURCE_DIR}/../shared/onnx/node-tests.tar.xz CACHE FILEPATH
    "An archive of ONNX's operator cases, which are run if it is there")
if(EXISTS ${SINTER_ONNX_CASES})
  set(onnx_folder ${CMAKE_CURRENT_BINARY_DIR}/onnx)
  file(MAKE_DIRECTORY ${onnx_folder})
  add_test(NAME onnx_unpack COMMAND ${CMAKE_COMMAND} -E tar xf ${SINTER_ONNX_CASES}
           WORKING_DIRECTORY ${onnx_folder})
  set_tests_properties(onnx_unpack PROPERTIES FIXTURES_SETUP onnx)
  foreach(part 1 2)
    add_test(NAME onnx_cases_${part} COMMAND onnx_cases ${onnx_folder} ${part} 2)
    set_tests_properties(onnx_cases_${part} PROPERTIES
      FIXTURES_REQUIRED onnx ENVIRONMENT SINTER_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)
  endforeach()
endif()
