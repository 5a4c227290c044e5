# A project of its own: copy this folder anywhere, and build it against an installed Sinter.
cmake_minimum_required(VERSION 3.25)
project(smoother LANGUAGES C CXX)

find_package(sinter REQUIRED)

# Sinter is needed only here, while building. If you have a graph file already, skip to the next part.
add_executable(trace_model trace_model.cpp)
target_link_libraries(trace_model PRIVATE sinter::sinter)
set(graph ${CMAKE_CURRENT_BINARY_DIR}/smoother.json)
add_custom_command(OUTPUT ${graph} COMMAND trace_model ${graph} DEPENDS trace_model VERBATIM)

sinter_add_model(smoother MODEL ${graph} THREADS 1)

# Plain C, which needs only libc and libm.
add_executable(smooth main.c)
target_link_libraries(smooth PRIVATE smoother)
