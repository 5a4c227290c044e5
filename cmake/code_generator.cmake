# The module that holds Halide. Kernels are cached by its build, so two builds that share it also
# share their kernels.
set(SINTER_CODEGEN_FROM "" CACHE PATH
    "Another build folder of these sources, whose code generator is used. If empty, one is built")
if(SINTER_CODEGEN_FROM)
  if(SINTER_INSTALL)
    message(FATAL_ERROR "A build with SINTER_CODEGEN_FROM cannot be installed: set SINTER_INSTALL=OFF")
  endif()
  set(sinter_borrowed_codegen ${SINTER_CODEGEN_FROM}/lib/libsinter_codegen.so)
  set(sinter_codegen_file ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libsinter_codegen.so)
  add_custom_command(OUTPUT ${sinter_codegen_file} DEPENDS ${sinter_borrowed_codegen}
    COMMAND ${CMAKE_COMMAND} -E copy ${sinter_borrowed_codegen} ${sinter_codegen_file})
  add_custom_target(sinter_codegen DEPENDS ${sinter_codegen_file})
  add_dependencies(sinter sinter_codegen)
  return()
endif()

file(GLOB_RECURSE sinter_codegen_sources CONFIGURE_DEPENDS schedulers/codegen/*.cpp)
add_library(sinter_codegen MODULE ${sinter_codegen_sources})
target_include_directories(sinter_codegen
  PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include ${SINTER_SPIRV_INCLUDE_DIR})
target_link_libraries(sinter_codegen PRIVATE sinter_warnings sinter_halide)
# Its time is spent inside Halide.
target_compile_options(sinter_codegen PRIVATE ${sinter_cold_options})
sinter_precompile(sinter_codegen <Halide.h>)
sinter_join_by_folder(sinter_codegen)
target_link_options(sinter_codegen PRIVATE LINKER:--build-id=sha1)
# A sanitizer's functions are in the program.
if(NOT SINTER_SANITIZE)
  target_link_options(sinter_codegen PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(sinter_codegen PROPERTIES BUILD_RPATH $ORIGIN INSTALL_RPATH $ORIGIN)
add_dependencies(sinter sinter_codegen)
