add_executable(training_bench EXCLUDE_FROM_ALL main.cpp)
target_link_libraries(training_bench PRIVATE sinter::sinter sinter_warnings)
