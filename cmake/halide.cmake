# Defines sinter_halide from the `halide` package that Halide's makers publish on PyPI. The code
# generator builds Halide's loop IR directly, so the version is pinned exactly.
set(SINTER_HALIDE_DIR "" CACHE PATH
    "Halide 21.0.0: a folder with include/Halide.h and lib64/libHalide.so. If empty, it is fetched")

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR
    "Sinter runs on Linux x86_64, not on ${CMAKE_SYSTEM_NAME} ${CMAKE_SYSTEM_PROCESSOR}")
endif()
if(SINTER_HALIDE_DIR)
  set(sinter_halide_dir "${SINTER_HALIDE_DIR}")
else()
  sinter_fetch_wheel(sinter_halide_dir halide 21.0.0
    3686c2b4c9aed1e26e1e55631608b2c4a4c3fe2d4386505ba1921859adb683ab SINTER_HALIDE_DIR /halide
    halide/include halide/lib64/libHalide.so halide/share/doc/Halide/LICENSE.txt)
endif()
foreach(part include/Halide.h lib64/libHalide.so)
  if(NOT EXISTS "${sinter_halide_dir}/${part}")
    message(FATAL_ERROR "${sinter_halide_dir} does not hold Halide: it has no ${part}")
  endif()
endforeach()

add_library(sinter_halide SHARED IMPORTED GLOBAL)
add_library(sinter::halide ALIAS sinter_halide)
set_target_properties(sinter_halide PROPERTIES
  IMPORTED_LOCATION "${sinter_halide_dir}/lib64/libHalide.so"
  IMPORTED_SONAME libHalide.so
  INTERFACE_INCLUDE_DIRECTORIES "${sinter_halide_dir}/include")
