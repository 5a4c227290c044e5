find_package(Threads REQUIRED)
find_package(TBB REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_path(SINTER_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
# Debian's CMake package for libzip fails unless libzip's programs are installed too.
find_path(SINTER_ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(SINTER_ZIP_LIBRARY zip REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/halide.cmake)

# Only the toolkit's headers are used: the driver and cuBLASLt are opened at run time.
option(SINTER_CUDA "Build the CUDA target if the CUDA Toolkit is found" ON)
if(SINTER_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(SINTER_CUDA AND CUDAToolkit_FOUND)
  set(SINTER_HAS_CUDA ON)
  message(STATUS "Sinter: building the CUDA target with CUDA Toolkit ${CUDAToolkit_VERSION}")
else()
  set(SINTER_HAS_CUDA OFF)
  message(STATUS "Sinter: leaving out the CUDA target (it needs CUDA Toolkit 12 or later, and "
                 "SINTER_CUDA=ON); the cpu and reference devices are built")
endif()
