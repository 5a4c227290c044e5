find_package(CLI11 2 REQUIRED)
find_path(SINTER_PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(SINTER_PCRE2_LIBRARY pcre2-8 REQUIRED)

# Programs link it with the shared library, and tests with the library's objects, so it takes only
# the headers here.
add_library(sinter_gpt2 STATIC gpt2/decoder.cpp gpt2/files.cpp gpt2/model.cpp gpt2/perplexity.cpp
                               gpt2/quantized.cpp gpt2/tokenizer.cpp gpt2/utf8_stream.cpp
                               gpt2/weights.cpp)
target_include_directories(sinter_gpt2
  PRIVATE ${PROJECT_SOURCE_DIR}/include ${SINTER_PCRE2_INCLUDE_DIR}
  INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(sinter_gpt2
  PRIVATE sinter_warnings fmt::fmt nlohmann_json::nlohmann_json ${SINTER_PCRE2_LIBRARY})
sinter_join_by_folder(sinter_gpt2)

add_executable(gpt2 gpt2/main.cpp)
target_link_libraries(gpt2 PRIVATE sinter_gpt2 sinter::sinter sinter_warnings fmt::fmt CLI11::CLI11)

add_executable(demo demo/main.cpp)
target_link_libraries(demo PRIVATE sinter::sinter sinter_warnings)

# examples/aot is a project of its own. Its C++ is named here only so that it is linted.
add_library(aot_example OBJECT EXCLUDE_FROM_ALL aot/trace_model.cpp)
target_link_libraries(aot_example PRIVATE sinter::sinter sinter_warnings)

file(GLOB example_scripts CONFIGURE_DEPENDS */example.cmake)
foreach(script IN LISTS example_scripts)
  include(${script})
endforeach()
