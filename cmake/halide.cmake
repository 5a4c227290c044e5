# Defines sinter_halide from the `halide` package that Halide's makers publish on PyPI. The code
# generator builds Halide's loop IR directly, so the version is pinned exactly.
set(SINTER_HALIDE_DIR "${PROJECT_SOURCE_DIR}/.deps/halide" CACHE PATH
    "Halide 21.0.0: a folder with include/Halide.h and lib64/libHalide.so")

add_library(sinter_halide SHARED IMPORTED)
set_target_properties(sinter_halide PROPERTIES
  IMPORTED_LOCATION ${SINTER_HALIDE_DIR}/lib64/libHalide.so
  INTERFACE_INCLUDE_DIRECTORIES ${SINTER_HALIDE_DIR}/include)
