set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
set(with_mpi_program "")
if(MPI_FOUND)
  add_executable(with_mpi EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tests/process/programs/with_mpi.cpp)
  target_link_libraries(with_mpi PRIVATE sinter::sinter MPI::MPI_CXX Threads::Threads sinter_warnings)
  target_compile_options(with_mpi PRIVATE -O0)
  sinter_test_needs(launcher_test.cpp with_mpi)
  set(with_mpi_program $<TARGET_FILE:with_mpi>)
endif()
set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/launcher_test.cpp APPEND PROPERTY COMPILE_DEFINITIONS
  SINTER_PROGRAM_WITH_MPI="${with_mpi_program}")
set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/hosts_test.cpp APPEND PROPERTY COMPILE_DEFINITIONS
  SINTER_HOSTS_SCRIPT="${CMAKE_CURRENT_LIST_DIR}/hosts.sh")
