add_executable(llama llama/chat.cpp llama/from_folder.cpp llama/from_gguf.cpp llama/main.cpp llama/model.cpp)
target_link_libraries(llama PRIVATE sinter_text sinter::sinter sinter_warnings sinter_example_support
                                    fmt::fmt nlohmann_json::nlohmann_json)
sinter_join_by_folder(llama)
