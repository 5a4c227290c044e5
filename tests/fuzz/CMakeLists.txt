# A project of its own, since it needs Clang and only a few of Sinter's sources. See README.md.
cmake_minimum_required(VERSION 3.25)
project(sinter_fuzz LANGUAGES CXX)

set(SINTER_BUILD_DIR "" CACHE PATH "A finished build of Sinter, for the onnx_import target")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
file(REAL_PATH ${PROJECT_SOURCE_DIR}/../.. root)

find_package(fmt REQUIRED)
include_directories(${root} ${root}/include)
add_compile_options(-O1 -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all
                    -Wno-deprecated-declarations)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=fuzzer,address,undefined)
link_libraries(fmt::fmt zip z)

file(GLOB_RECURSE reader_sources CONFIGURE_DEPENDS
     ${root}/graph/*.cpp ${root}/frontend/onnx/format/*.cpp)
list(FILTER reader_sources EXCLUDE REGEX "/graph/(reference/|io/graph_json/write)")
add_library(readers OBJECT ${reader_sources})
target_compile_options(readers PRIVATE -fsanitize=fuzzer-no-link)

# Coverage of the mutators would only mislead the search.
add_library(harness OBJECT harness.cpp mutate_json.cpp mutate_protobuf.cpp)
target_compile_options(harness PRIVATE -fno-sanitize=all)

add_executable(fuzz_readers readers.cpp ${root}/targets/wire/message.cpp)
target_compile_options(fuzz_readers PRIVATE -fsanitize=fuzzer-no-link)
target_link_libraries(fuzz_readers PRIVATE readers harness)

# The importer calls most of the library. That part is taken as it was built, without checks.
if(SINTER_BUILD_DIR)
  file(GLOB_RECURSE importer_sources CONFIGURE_DEPENDS ${root}/frontend/onnx/*.cpp)
  list(REMOVE_ITEM importer_sources ${reader_sources})
  # That build has an object for each folder, named after it.
  file(GLOB_RECURSE objects CONFIGURE_DEPENDS ${SINTER_BUILD_DIR}/CMakeFiles/sinter_objects.dir/*.o)
  list(FILTER objects EXCLUDE REGEX "/unity_(graph|graph_(io.*|support|types)|frontend_onnx.*)_cxx")
  add_executable(fuzz_importer importer.cpp ${importer_sources} ${root}/graph/io/graph_json/write.cpp)
  target_link_libraries(fuzz_importer PRIVATE ${objects})
  target_compile_options(fuzz_importer PRIVATE -O0 -fsanitize=fuzzer-no-link)
  target_link_libraries(fuzz_importer PRIVATE readers harness tbb jpeg png gif webp webpdemux exif ${CMAKE_DL_LIBS})
endif()
