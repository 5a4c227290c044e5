file(GLOB_RECURSE sinter_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     graph/*.cpp passes/*.cpp schedulers/rules/*.cpp targets/*.cpp frontend/*.cpp)
list(FILTER sinter_sources EXCLUDE REGEX "^(frontend/cli|frontend/data/arrow|targets/wire/grpc|targets/runtime/library)/")
if(NOT SINTER_HAS_CUDA)
  list(FILTER sinter_sources EXCLUDE REGEX "^targets/cuda/")
endif()
# What records, plans and runs operations needs none of these, and they are a third of the work.
option(SINTER_CORE_ONLY "For a quick sanitized build: leave out layers, importers, tuning and more" OFF)
if(SINTER_CORE_ONLY)
  list(FILTER sinter_sources EXCLUDE REGEX
       "^frontend/(nn|optim|train|onnx|quantize|distributed|ops/signal|ops/losses)/")
  list(FILTER sinter_sources EXCLUDE REGEX "^frontend/(data/(table|augment)/|transforms/claims[.])")
  list(FILTER sinter_sources EXCLUDE REGEX "^(targets|frontend/io)/aot")
  list(FILTER sinter_sources EXCLUDE REGEX "/(transforms/tune[.]|tuner/)")
  list(FILTER sinter_sources EXCLUDE REGEX "^frontend/viewer/(view|dot|explain|timing)[.]")
endif()

# Tests link these objects directly, to reach what the shared library hides.
add_library(sinter_objects OBJECT ${sinter_sources})
target_include_directories(sinter_objects
  PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include
  PRIVATE ${SINTER_XXHASH_INCLUDE_DIR} ${SINTER_ZIP_INCLUDE_DIR} ${SINTER_PROTOZERO_INCLUDE_DIR}
          ${SINTER_DLPACK_INCLUDE_DIR} ${SINTER_TOML_INCLUDE_DIR} ${SINTER_VULKAN_INCLUDE_DIR} ${SINTER_SPIRV_INCLUDE_DIR}
          ${SINTER_WEBP_INCLUDE_DIR} ${SINTER_SNDFILE_INCLUDE_DIR})
target_compile_definitions(sinter_objects PUBLIC SINTER_HAS_CUDA=$<BOOL:${SINTER_HAS_CUDA}>
                                          PRIVATE SINTER_OWN_SOURCE)
target_link_libraries(sinter_objects
  PUBLIC sinter_warnings fmt::fmt nlohmann_json::nlohmann_json TBB::tbb Threads::Threads
         ${SINTER_ZIP_LIBRARY} ZLIB::ZLIB JPEG::JPEG PNG::PNG GIF::GIF ${SINTER_WEBP_LIBRARY}
         ${SINTER_WEBP_DEMUX_LIBRARY} ${SINTER_EXIF_LIBRARY} SQLite::SQLite3 ${CMAKE_DL_LIBS})
sinter_precompile(sinter_objects <fmt/core.h>)
sinter_join_by_folder(sinter_objects)
# Cache keys include the build id.
target_link_options(sinter_objects INTERFACE LINKER:--build-id=sha1)
if(SINTER_HAS_CUDA)
  target_include_directories(sinter_objects SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()
set(sinter_cudnn_source targets/cuda/libraries/cudnn_routine.cpp)
set_property(SOURCE ${sinter_cudnn_source} APPEND PROPERTY COMPILE_DEFINITIONS
  SINTER_HAS_CUDNN=$<BOOL:${SINTER_HAS_CUDNN}> NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
  CUDNN_FRONTEND_SKIP_JSON_LIB)
if(SINTER_HAS_CUDNN)
  # Optimizing the front end would take a minute, and a replayed plan does not call it.
  set_property(SOURCE ${sinter_cudnn_source} APPEND PROPERTY COMPILE_OPTIONS
    -O0 -isystem${sinter_cudnn_frontend_dir}/include -idirafter${SINTER_CUDNN_INCLUDE_DIR})
  set_property(SOURCE ${sinter_cudnn_source} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endif()

add_library(sinter SHARED)
add_library(sinter::sinter ALIAS sinter)
target_link_libraries(sinter PRIVATE sinter_objects)
target_include_directories(sinter PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(sinter PUBLIC cxx_std_20)
# Threads of oneTBB may be in our code after a call has returned, so `dlclose` must not unmap it.
target_link_options(sinter PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map LINKER:-z,nodelete)
set_target_properties(sinter PROPERTIES
  LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/exports.map
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
