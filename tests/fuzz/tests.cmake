# The fuzzers are a project of their own. This target is never built: it shows them to clang-tidy.
file(GLOB fuzz_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
target_link_libraries(fuzz_sources PRIVATE sinter_objects GTest::gmock GTest::gtest)
