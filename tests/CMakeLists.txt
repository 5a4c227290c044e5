find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX "/onnx/run_(cases|requests)[.]cpp$")
list(FILTER test_sources EXCLUDE REGEX "/kernels/pipelines[.]cpp$")
list(FILTER test_sources EXCLUDE REGEX "/tests/(random/[^/]*|schedulers/math_accuracy[.]cpp)$")
list(FILTER test_sources EXCLUDE REGEX "/tests/fuzz/")
list(FILTER test_sources EXCLUDE REGEX "/tests/process/programs/[^/]*$")
if(NOT SINTER_BUILD_EXAMPLES)
  list(FILTER test_sources EXCLUDE REGEX "/tests/examples/[^/]*$")
endif()
if(NOT TARGET sinter_remote)
  list(FILTER test_sources EXCLUDE REGEX "/tests/frontend/(remote/|op_table/remote_)")
endif()
set(SINTER_TEST_FILES "" CACHE STRING "Build only the test files whose paths match this expression")
if(SINTER_TEST_FILES)
  list(FILTER test_sources INCLUDE REGEX "/tests/(main[.]cpp|support/)|${SINTER_TEST_FILES}")
endif()
# The op table's rows use only the public interface, and the benchmarks time them too.
file(GLOB row_sources CONFIGURE_DEPENDS frontend/op_table/*_cases.cpp)
list(FILTER row_sources EXCLUDE REGEX "/op_cases[.]cpp$")
list(REMOVE_ITEM test_sources ${row_sources})
add_library(sinter_op_rows OBJECT EXCLUDE_FROM_ALL ${row_sources})
target_include_directories(sinter_op_rows PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_features(sinter_op_rows PRIVATE cxx_std_20)
target_compile_options(sinter_op_rows PRIVATE -O0)
target_link_libraries(sinter_op_rows PRIVATE sinter_warnings GTest::gtest)
sinter_join_by_folder(sinter_op_rows)

add_executable(sinter_tests ${test_sources})
if(test_sources MATCHES "/op_table/op_cases[.]cpp")
  target_link_libraries(sinter_tests PRIVATE sinter_op_rows)
endif()
target_link_libraries(sinter_tests PRIVATE sinter_objects GTest::gmock GTest::gtest)
set_property(SOURCE main.cpp PROPERTY COMPILE_DEFINITIONS
  SINTER_TEST_CACHE_DIR="${PROJECT_BINARY_DIR}/cache")
# Test code only records and compares, and builds several times faster unoptimized.
target_compile_options(sinter_tests PRIVATE -O0)
sinter_precompile(sinter_tests <fmt/core.h> <gmock/gmock.h> <gtest/gtest.h>)
sinter_join_by_folder(sinter_tests)
add_dependencies(sinter_tests sinter_codegen)
set_property(SOURCE layering_test.cpp graph/io/graph_json_test.cpp PROPERTY COMPILE_DEFINITIONS
  SINTER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# A process for each test would load LLVM each time. Shards keep every core busy without that.
set(shards 8)
foreach(number RANGE 1 ${shards})
  math(EXPR index "${number} - 1")
  add_test(NAME shard_${number} COMMAND sinter_tests)
  set_tests_properties(shard_${number} PROPERTIES
    ENVIRONMENT "GTEST_TOTAL_SHARDS=${shards};GTEST_SHARD_INDEX=${index}"
    FAIL_REGULAR_EXPRESSION "Validation (Error|Warning|Performance Warning)")
endforeach()

if(SINTER_BUILD_EXAMPLES)
  target_link_libraries(sinter_tests PRIVATE sinter_gpt2 sinter_resnet)
  add_test(NAME demo COMMAND ${PROJECT_SOURCE_DIR}/examples/demo/run ${PROJECT_BINARY_DIR})
  set_tests_properties(demo PROPERTIES
    ENVIRONMENT SINTER_CACHE_DIR=${PROJECT_BINARY_DIR}/cache
    PASS_REGULAR_EXPRESSION "labels (9[5-9]|100)[.][0-9]% of.*#.*o.*Drawn by a C program")
endif()

# Builds the targets that follow before the tests, unless `file`, beside the caller, is left out.
function(sinter_test_needs file)
  if(${CMAKE_CURRENT_LIST_DIR}/${file} IN_LIST test_sources)
    add_dependencies(sinter_tests ${ARGN})
  endif()
endfunction()

# Defines SINTER_IS_SANITIZED, as 0 or 1, for `file` beside the caller.
function(sinter_test_asks_if_sanitized file)
  string(REPLACE "," "+" sanitizers "${SINTER_SANITIZE}")
  set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/${file} APPEND PROPERTY COMPILE_DEFINITIONS
    SINTER_IS_SANITIZED=$<BOOL:${sanitizers}>)
endfunction()

# Stands for a test that cannot run here, so that CTest reports it.
function(sinter_skipped_test name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "Skipped: ")
endfunction()

# Tests that need more than the one program say so beside their sources.
file(GLOB_RECURSE test_scripts CONFIGURE_DEPENDS tests.cmake)
foreach(script IN LISTS test_scripts)
  include(${script})
endforeach()
