include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Everything is found from the library's own folder, so a prefix can be moved.
install(TARGETS sinter EXPORT sinter LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
file(RELATIVE_PATH libraries_from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(TARGET sinter_cli PROPERTY INSTALL_RPATH $ORIGIN/${libraries_from_programs})
install(TARGETS sinter_cli EXPORT sinter RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
install(TARGETS sinter_codegen LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(IMPORTED_RUNTIME_ARTIFACTS sinter_halide LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(FILES ${sinter_halide_dir}/include/Halide.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/sinter/halide)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/sinter DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(documents ${CMAKE_INSTALL_DATAROOTDIR}/doc/sinter)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/README.md DESTINATION ${documents})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${documents})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/examples/aot DESTINATION ${documents}/examples)
install(FILES ${sinter_halide_dir}/share/doc/Halide/LICENSE.txt
        DESTINATION ${documents} RENAME LICENSE.Halide OPTIONAL)

if(TARGET sinter_remote)
  install(TARGETS sinter_remote LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
if(TARGET sinter_arrow)
  install(TARGETS sinter_arrow LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(FILES ${sinter_arrow_libraries} DESTINATION ${CMAKE_INSTALL_LIBDIR})
  foreach(name LICENSE NOTICE)
    install(FILES ${sinter_arrow_dir}/${sinter_arrow_licenses}/${name}.txt
            DESTINATION ${documents} RENAME ${name}.Arrow OPTIONAL)
  endforeach()
endif()

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/sinter)
install(EXPORT sinter NAMESPACE sinter:: FILE sinter-targets.cmake DESTINATION ${package})
# A build for another processor finds the package too, for sinter_add_model.
write_basic_package_version_file(${PROJECT_BINARY_DIR}/sinter-config-version.cmake
                                 COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/sinter-config.cmake
              ${CMAKE_CURRENT_LIST_DIR}/sinter_add_model.cmake
              ${PROJECT_BINARY_DIR}/sinter-config-version.cmake DESTINATION ${package})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME sinter-${PROJECT_VERSION}-linux-x86_64)
  # The sources come from git.
  set(CPACK_SOURCE_GENERATOR "")
  include(CPack)
endif()
