# The fuzzers are a project of their own. These targets are never built: they show them to clang-tidy.
file(GLOB fuzz_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
set(fuzz_importer_source ${CMAKE_CURRENT_LIST_DIR}/importer.cpp)
list(REMOVE_ITEM fuzz_sources ${fuzz_importer_source})
add_library(fuzz_readers OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
add_library(fuzz_importer OBJECT EXCLUDE_FROM_ALL ${fuzz_importer_source})
target_link_libraries(fuzz_readers PRIVATE sinter_objects GTest::gmock GTest::gtest)
target_link_libraries(fuzz_importer PRIVATE sinter_objects GTest::gmock GTest::gtest)
