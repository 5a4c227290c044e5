# Linked privately by all of our own targets.
add_library(sinter_warnings INTERFACE)
target_compile_options(sinter_warnings INTERFACE
  -Wall -Wextra -Wpedantic -Wno-missing-field-initializers
  # GCC 12 reports these falsely inside std::string, std::variant and std::optional.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>
  $<$<BOOL:${SINTER_WARNINGS_AS_ERRORS}>:-Werror>)
