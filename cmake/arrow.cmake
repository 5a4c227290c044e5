# The module that reads Parquet and CSV, with the C++ libraries of the `pyarrow` package that Apache
# Arrow publishes on PyPI. It is loaded at the first such file, so other programs never link Arrow.
option(SINTER_ARROW "Build the module that reads Parquet and CSV files" ON)
set(SINTER_ARROW_DIR "" CACHE PATH "A folder with pyarrow/ of version 27.0.0. If empty, it is fetched")
if(NOT SINTER_ARROW OR SINTER_CORE_ONLY)
  return()
endif()

set(sinter_arrow_dir "${SINTER_ARROW_DIR}")
set(sinter_arrow_licenses pyarrow-27.0.0.dist-info/licenses)
if(NOT SINTER_ARROW_DIR)
  sinter_fetch_wheel(sinter_arrow_dir pyarrow 27.0.0
    0502f77ea3847a587be5733d53be2e6ddc5ebebea47e75bd0803b62fc2c0df94 SINTER_ARROW_DIR ""
    pyarrow/include pyarrow/libarrow.so.2700 pyarrow/libparquet.so.2700 ${sinter_arrow_licenses})
endif()
set(sinter_arrow_libraries ${sinter_arrow_dir}/pyarrow/libarrow.so.2700
                           ${sinter_arrow_dir}/pyarrow/libparquet.so.2700)

file(GLOB sinter_arrow_sources CONFIGURE_DEPENDS frontend/data/arrow/*.cpp)
add_library(sinter_arrow MODULE ${sinter_arrow_sources})
target_include_directories(sinter_arrow PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(sinter_arrow SYSTEM PRIVATE ${sinter_arrow_dir}/pyarrow/include)
target_link_libraries(sinter_arrow PRIVATE sinter_warnings ${sinter_arrow_libraries})
# Its time is spent inside Arrow.
target_compile_options(sinter_arrow PRIVATE ${sinter_cold_options})
sinter_join_by_folder(sinter_arrow)
set_target_properties(sinter_arrow PROPERTIES INSTALL_RPATH $ORIGIN)
add_dependencies(sinter sinter_arrow)
