add_executable(table table/main.cpp)
target_link_libraries(table PRIVATE sinter::sinter sinter_warnings sinter_example_support)
