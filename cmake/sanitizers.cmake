set(SINTER_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined or thread")
if(NOT SINTER_SANITIZE)
  return()
endif()

# Assertions also catch an index that is past a vector's size but within its capacity.
add_compile_options(-fsanitize=${SINTER_SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=${SINTER_SANITIZE})
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND SINTER_SANITIZE MATCHES "address")
  # The same checks as calls, which compile faster.
  add_compile_options(-fsanitize-address-outline-instrumentation)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND SINTER_SANITIZE MATCHES "thread")
  add_compile_options(-fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/uninstrumented.txt)
endif()
