# Linked privately by all of our own targets.
add_library(sinter_warnings INTERFACE)
target_compile_options(sinter_warnings INTERFACE
  -Wall -Wextra -Wpedantic -Wno-missing-field-initializers
  # GCC 12 reports these falsely inside std::string, std::variant and std::optional.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>
  # It takes a source that is included for a header.
  $<$<AND:$<CXX_COMPILER_ID:GNU>,$<BOOL:${SINTER_JOIN_SOURCES}>>:-Wno-subobject-linkage>
  $<$<BOOL:${SINTER_WARNINGS_AS_ERRORS}>:-Werror>)
