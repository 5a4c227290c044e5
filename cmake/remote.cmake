# The module that carries remote devices on gRPC. It is loaded at the first such device or server, so
# other programs never link gRPC.
option(SINTER_REMOTE "Build the module for remote devices" ON)
if(NOT SINTER_REMOTE OR SINTER_CORE_ONLY)
  return()
endif()

find_path(SINTER_GRPC_INCLUDE_DIR grpcpp/grpcpp.h REQUIRED)
find_package(absl REQUIRED)
add_library(sinter_remote MODULE targets/wire/grpc/module.cpp)
target_include_directories(sinter_remote PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(sinter_remote SYSTEM PRIVATE ${SINTER_GRPC_INCLUDE_DIR})
target_link_libraries(sinter_remote PRIVATE sinter_warnings grpc++ grpc gpr absl::synchronization)
target_link_options(sinter_remote PRIVATE LINKER:-z,defs)
add_dependencies(sinter sinter_remote)
