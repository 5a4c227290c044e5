# The runtimes that go into ahead-of-time libraries, one object for each platform. They are compiled
# with none of this build's own options, which C programs could not link, and embedded in Sinter.
set(sinter_runtime_folder ${PROJECT_BINARY_DIR}/runtimes)
file(MAKE_DIRECTORY ${sinter_runtime_folder})
set(sinter_runtime_objects)

# sinter_add_runtime(NAME SOURCE COMPILER [OPTIONS...]). targets/aot/platform.cpp knows the names.
function(sinter_add_runtime name source)
  set(object ${sinter_runtime_folder}/${name}.o)
  set(path ${PROJECT_SOURCE_DIR}/targets/runtime/library/${source})
  add_custom_command(OUTPUT ${object} DEPENDS ${path} DEPFILE ${object}.d
    COMMAND ${ARGN} -std=c++20 -O2 -fno-exceptions -fno-rtti -fno-stack-protector -U_FORTIFY_SOURCE
            -Wall -Wextra -Wno-missing-field-initializers
            $<$<BOOL:${SINTER_WARNINGS_AS_ERRORS}>:-Werror>
            -I${PROJECT_SOURCE_DIR} -MD -MF ${object}.d -c ${path} -o ${object}
    COMMENT "Compiling the runtime for ${name}"
    COMMAND_EXPAND_LISTS VERBATIM)
  set(sinter_runtime_objects ${sinter_runtime_objects} ${object} PARENT_SCOPE)
endfunction()

if(SINTER_CORE_ONLY)
  return()
endif()

set(host ${CMAKE_CXX_COMPILER} -fPIC)
sinter_add_runtime(linux_x86_64 cpu.cpp ${host} -ffreestanding)
sinter_add_runtime(vulkan vulkan.cpp ${host} -idirafter ${SINTER_VULKAN_INCLUDE_DIR})
if(SINTER_HAS_CUDA)
  list(TRANSFORM CUDAToolkit_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE toolkit)
  sinter_add_runtime(cuda cuda.cpp ${host} ${toolkit})
  sinter_add_runtime(cuda_with_cublas cuda.cpp ${host} ${toolkit} -DSINTER_MULTIPLIES)
else()
  message(STATUS "Sinter: leaving out ahead-of-time libraries for CUDA (they need the CUDA target)")
endif()

find_program(SINTER_CLANG NAMES clang++ clang++-22
  DOC "Clang 14 or later, which compiles the runtimes for other platforms")
if(SINTER_CLANG)
  set(cross ${SINTER_CLANG} -ffreestanding -nostdlibinc)
  sinter_add_runtime(linux_aarch64 cpu.cpp ${cross} --target=aarch64-linux-gnu -fPIC
                     -mno-outline-atomics)
  sinter_add_runtime(wasm32 cpu.cpp ${cross} --target=wasm32)
  sinter_add_runtime(wasm32_with_atomics cpu.cpp ${cross} --target=wasm32 -matomics)
  sinter_add_runtime(windows_x86_64 cpu.cpp ${cross} --target=x86_64-pc-windows-msvc
                     -mno-incremental-linker-compatible)
  sinter_add_runtime(macos_x86_64 cpu.cpp ${cross} --target=x86_64-apple-macos12)
  sinter_add_runtime(macos_aarch64 cpu.cpp ${cross} --target=arm64-apple-macos12)
else()
  message(STATUS "Sinter: leaving out ahead-of-time libraries for aarch64, wasm32, Windows and "
                 "macOS (they need Clang: install it, or set SINTER_CLANG)")
endif()

set(sinter_embedded_runtimes ${sinter_runtime_folder}/embedded.cpp)
add_custom_command(OUTPUT ${sinter_embedded_runtimes}
  DEPENDS ${sinter_runtime_objects} ${CMAKE_CURRENT_LIST_DIR}/embed_runtimes.cmake
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${sinter_embedded_runtimes} "-DOBJECTS=${sinter_runtime_objects}"
          -P ${CMAKE_CURRENT_LIST_DIR}/embed_runtimes.cmake
  VERBATIM)
target_sources(sinter_objects PRIVATE ${sinter_embedded_runtimes})
set_source_files_properties(${sinter_embedded_runtimes} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Never built. They tell editors and clang-tidy how to read the sources.
set(runtime_sources cpu vulkan)
if(SINTER_HAS_CUDA)
  list(APPEND runtime_sources cuda)
endif()
foreach(source IN LISTS runtime_sources)
  set(target sinter_${source}_runtime_source)
  add_library(${target} OBJECT EXCLUDE_FROM_ALL targets/runtime/library/${source}.cpp)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ${SINTER_VULKAN_INCLUDE_DIR})
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(${target} PRIVATE SINTER_MULTIPLIES)
endforeach()
