find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(sinter_tests ${test_sources})
target_link_libraries(sinter_tests PRIVATE sinter_objects GTest::gmock GTest::gtest)
set_property(SOURCE main.cpp PROPERTY COMPILE_DEFINITIONS
  SINTER_TEST_CACHE_DIR="${PROJECT_BINARY_DIR}/cache")
# Test code only records and compares, and builds several times faster unoptimized.
target_compile_options(sinter_tests PRIVATE -O0)
if(TARGET sinter_codegen)
  add_dependencies(sinter_tests sinter_codegen)
endif()
add_test(NAME sinter_tests COMMAND sinter_tests)
