# Read by find_package(sinter). Defines sinter::sinter, which needs no other package.
include("${CMAKE_CURRENT_LIST_DIR}/sinter-targets.cmake")
