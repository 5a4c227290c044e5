add_executable(speech speech/main.cpp)
target_link_libraries(speech PRIVATE sinter::sinter sinter_warnings sinter_example_support)
