if(SINTER_INSTALL AND PROJECT_IS_TOP_LEVEL)
  foreach(way prefix archive)
    add_test(NAME package_${way}
             COMMAND ${CMAKE_CURRENT_LIST_DIR}/check ${way} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  endforeach()
  add_test(NAME package_git COMMAND ${CMAKE_CURRENT_LIST_DIR}/check git ${PROJECT_SOURCE_DIR}
                                    ${sinter_halide_dir})
  set_tests_properties(package_archive package_git PROPERTIES SKIP_RETURN_CODE 77)
  # Both installations write the list of their files in the build folder.
  set_tests_properties(package_prefix package_archive PROPERTIES RESOURCE_LOCK install_manifest)
endif()
