# Read by find_package(sinter). Defines sinter::sinter, which needs no other package; sinter::cli,
# the program; and sinter_add_model.
include("${CMAKE_CURRENT_LIST_DIR}/sinter-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/sinter_add_model.cmake")
