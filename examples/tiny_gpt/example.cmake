add_executable(tiny_gpt tiny_gpt/main.cpp)
target_link_libraries(tiny_gpt PRIVATE sinter_text sinter::sinter sinter_warnings sinter_example_support)
