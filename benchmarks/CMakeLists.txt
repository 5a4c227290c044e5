add_library(bench_serving OBJECT program/data.cpp program/serve.cpp)
target_compile_definitions(bench_serving PRIVATE SINTER_VERSION="${PROJECT_VERSION}")
target_link_libraries(bench_serving
  PUBLIC sinter_gpt2 sinter::sinter sinter_warnings nlohmann_json::nlohmann_json)
sinter_join_by_folder(bench_serving)

add_executable(bench program/kernels.cpp program/library.cpp program/main.cpp program/models.cpp
                     program/networks.cpp program/operations.cpp)
target_link_libraries(bench PRIVATE bench_serving fmt::fmt ${CMAKE_DL_LIBS})
sinter_join_by_folder(bench)

if(SINTER_BUILD_TESTS)
  add_executable(op_table program/op_table.cpp)
  target_link_libraries(op_table PRIVATE bench_serving sinter_op_rows)
endif()

add_executable(ahead_of_time program/ahead_of_time.cpp program/data.cpp program/library.cpp)
target_link_libraries(ahead_of_time
  PRIVATE sinter_gpt2 sinter::sinter sinter_warnings fmt::fmt ${CMAKE_DL_LIBS})

foreach(name inspecting overlap remote)
  add_executable(${name} program/${name}.cpp)
  target_link_libraries(${name} PRIVATE sinter::sinter sinter_warnings fmt::fmt)
endforeach()

add_executable(vulkan_beside_cuda program/vulkan.cpp program/data.cpp program/kernels.cpp)
target_link_libraries(vulkan_beside_cuda PRIVATE sinter_gpt2 sinter::sinter sinter_warnings fmt::fmt)

# It times stages that the library does not export.
add_executable(scale program/scale.cpp)
target_link_libraries(scale PRIVATE sinter_objects)

add_executable(stencils program/stencils.cpp)
target_link_libraries(stencils PRIVATE sinter::sinter sinter::halide sinter_warnings fmt::fmt)
# Its time is spent in kernels.
target_compile_options(stencils PRIVATE -O0)
