find_package(CLI11 2 REQUIRED)
find_path(SINTER_PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(SINTER_PCRE2_LIBRARY pcre2-8 REQUIRED)
find_path(SINTER_UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(SINTER_UTF8PROC_LIBRARY utf8proc REQUIRED)

# Programs link these with the shared library, and tests with the library's objects, so they take only
# the headers here.
add_library(sinter_text STATIC text/files.cpp text/tokenizer.cpp text/utf8_stream.cpp text/vocabulary.cpp)
target_include_directories(sinter_text
  PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include
  PRIVATE ${SINTER_PCRE2_INCLUDE_DIR} ${SINTER_UTF8PROC_INCLUDE_DIR})
target_link_libraries(sinter_text PRIVATE sinter_warnings fmt::fmt nlohmann_json::nlohmann_json
                                          ${SINTER_PCRE2_LIBRARY} ${SINTER_UTF8PROC_LIBRARY})
sinter_join_by_folder(sinter_text)

add_library(sinter_gpt2 STATIC gpt2/decoder.cpp gpt2/model.cpp gpt2/perplexity.cpp gpt2/quantized.cpp
                               gpt2/weights.cpp)
target_link_libraries(sinter_gpt2
  PUBLIC sinter_text PRIVATE sinter_warnings fmt::fmt nlohmann_json::nlohmann_json)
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
