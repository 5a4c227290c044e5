file(GLOB random_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
add_executable(random_programs ${random_sources} ${CMAKE_CURRENT_SOURCE_DIR}/targets/aot/c_program.cpp)
target_link_libraries(random_programs PRIVATE sinter_objects GTest::gtest)
add_dependencies(random_programs sinter_codegen)
# Only the bounds are computed element by element.
set(random_cold_sources ${random_sources})
list(FILTER random_cold_sources EXCLUDE REGEX "/(bounds|range)[.]cpp$")
set_property(SOURCE ${random_cold_sources} targets/aot/c_program.cpp APPEND PROPERTY COMPILE_OPTIONS -O0)

function(add_random_test name)
  add_test(NAME random_${name} COMMAND random_programs ${ARGN})
  set_tests_properties(random_${name} PROPERTIES
    ENVIRONMENT SINTER_CACHE_DIR=${PROJECT_BINARY_DIR}/cache SKIP_RETURN_CODE 77)
endfunction()
add_random_test(cpu cpu 0 60)
add_random_test(every_road cpu 60 8 all)
add_random_test(vulkan vulkan 100 20)
add_random_test(cuda cuda 200 60)
