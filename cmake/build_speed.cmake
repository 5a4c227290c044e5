# What makes Sinter quicker to build. None of it changes what the programs do.

# A launcher that we did not choose may not cope with precompiled headers.
if(CMAKE_CXX_COMPILER_LAUNCHER)
  set(precompile OFF)
else()
  set(precompile ON)
endif()
option(SINTER_PRECOMPILE_HEADERS "Parse other libraries' headers once, not for each file" ${precompile})
option(SINTER_JOIN_SOURCES "Compile the sources of each folder as one" OFF)
option(SINTER_FAST_TOOLS "Use ccache and the mold linker where they are installed" OFF)

if(SINTER_FAST_TOOLS)
  find_program(SINTER_CCACHE ccache)
  if(SINTER_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # In depend mode a miss runs no preprocessor of its own, so an empty cache costs next to nothing.
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_DEPEND=1 CCACHE_INODECACHE=1
        CCACHE_SLOPPINESS=pch_defines,time_macros ${SINTER_CCACHE})
  endif()
  find_program(SINTER_MOLD mold)
  if(SINTER_MOLD)
    include(CheckLinkerFlag)
    check_linker_flag(CXX -fuse-ld=mold SINTER_CAN_USE_MOLD)
    if(SINTER_CAN_USE_MOLD)
      add_link_options(-fuse-ld=mold)
    endif()
  endif()
endif()

# Kernels do the arithmetic, so -O3 would buy nothing. A project that includes Sinter and names no
# build type gets a fast library too.
set(sinter_is_optimized $<NOT:$<CONFIG:Debug,MinSizeRel>>)
add_compile_options($<${sinter_is_optimized}:-O2>)
# For code that is never hot. It still agrees with a header that was precompiled at -O2.
set(sinter_cold_options $<${sinter_is_optimized}:-O1>)

# Precompiles the usual standard headers for `target`, and then the headers that follow it. Ours are
# left out, so that editing one rebuilds only the files that include it.
function(sinter_precompile target)
  if(SINTER_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} PRIVATE
      <algorithm> <array> <atomic> <cmath> <filesystem> <functional> <map> <memory> <mutex> <numeric>
      <optional> <set> <span> <sstream> <string> <unordered_map> <variant> <vector> ${ARGN})
    # A sanitized build is mostly made from nothing, so there ours are in too.
    if(SINTER_SANITIZE)
      target_precompile_headers(${target} PRIVATE <graph/graph.h> <graph/support/fail.h>)
    endif()
  endif()
endfunction()

# With SINTER_JOIN_SOURCES, compiles the sources of `target` a folder at a time. Much of the work
# is their headers and templates. A file with options of its own stays apart.
function(sinter_join_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SINTER_JOIN_SOURCES} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
    cmake_path(RELATIVE_PATH path BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    cmake_path(GET path PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
  endforeach()
endfunction()
