sinter_test_needs(onnx_test.cpp sinter_cli)
sinter_test_needs(inputs_test.cpp sinter_cli)
set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/onnx_test.cpp PROPERTY COMPILE_DEFINITIONS
  SINTER_ONNX_OPERATORS="${CMAKE_CURRENT_LIST_DIR}/operators")

set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/exported_test.cpp PROPERTY COMPILE_DEFINITIONS
  SINTER_ONNX_EXPORTED="${CMAKE_CURRENT_LIST_DIR}/exported")

add_executable(onnx_cases ${CMAKE_CURRENT_LIST_DIR}/run_cases.cpp)
target_link_libraries(onnx_cases PRIVATE sinter_objects)
add_dependencies(onnx_cases sinter_codegen)

set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/run_cases.cpp PROPERTY COMPILE_DEFINITIONS
  SINTER_ONNX_OUTCOMES="${CMAKE_CURRENT_LIST_DIR}/case_outcomes.txt")

set(SINTER_ONNX_CASES ${PROJECT_SOURCE_DIR}/../shared/onnx/node-tests.tar.xz CACHE FILEPATH
    "An archive of ONNX's operator cases, which are skipped if it is not there")
if(NOT EXISTS ${SINTER_ONNX_CASES})
  sinter_skipped_test(onnx_cases "SINTER_ONNX_CASES names no archive: ${SINTER_ONNX_CASES}")
else()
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

add_executable(onnx_requests ${CMAKE_CURRENT_LIST_DIR}/run_requests.cpp)
target_link_libraries(onnx_requests PRIVATE sinter::sinter sinter_warnings)
target_compile_options(onnx_requests PRIVATE -O0)
add_dependencies(onnx_requests sinter_codegen)

set(SINTER_ONNX_PYTHON ${PROJECT_SOURCE_DIR}/.deps/onnx/bin/python CACHE FILEPATH
    "A Python that has ONNX Runtime; `./dev test` installs this one")
if(NOT EXISTS ${SINTER_ONNX_PYTHON})
  sinter_skipped_test(onnx_random_graphs "SINTER_ONNX_PYTHON names no Python: ${SINTER_ONNX_PYTHON}")
else()
  add_test(NAME onnx_random_graphs COMMAND ${SINTER_ONNX_PYTHON} -B
           ${CMAKE_CURRENT_LIST_DIR}/random_graphs/compare.py $<TARGET_FILE:onnx_requests> 0 400
           --every 20)
  foreach(domain ai.onnx.ml com.microsoft)
    add_test(NAME onnx_random_${domain} COMMAND ${SINTER_ONNX_PYTHON} -B
             ${CMAKE_CURRENT_LIST_DIR}/random_graphs/compare.py $<TARGET_FILE:onnx_requests> 0 120
             --every 20 --domain ${domain})
  endforeach()
  set_tests_properties(onnx_random_graphs onnx_random_ai.onnx.ml onnx_random_com.microsoft PROPERTIES
    ENVIRONMENT SINTER_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)
endif()

sinter_test_needs(export/files_test.cpp sinter_cli)
file(GLOB export_tests ${CMAKE_CURRENT_LIST_DIR}/export/*.cpp)
set_property(SOURCE ${export_tests} PROPERTY COMPILE_DEFINITIONS
  SINTER_ONNX_PYTHON="${SINTER_ONNX_PYTHON}" SINTER_ONNX_EXPORT="${CMAKE_CURRENT_LIST_DIR}/export")
