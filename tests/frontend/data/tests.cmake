set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/augment_test.cpp ${CMAKE_CURRENT_LIST_DIR}/tables_test.cpp
  PROPERTY COMPILE_DEFINITIONS SINTER_DATA_FILES="${CMAKE_CURRENT_LIST_DIR}/files"
  SINTER_HAS_ARROW=$<TARGET_EXISTS:sinter_arrow>)
if(TARGET sinter_arrow)
  sinter_test_needs(tables_test.cpp sinter_arrow)
endif()
