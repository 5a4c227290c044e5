include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Everything is found from the library's own folder, so a prefix can be moved.
install(TARGETS sinter EXPORT sinter LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS sinter_codegen LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(IMPORTED_RUNTIME_ARTIFACTS sinter_halide LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/sinter DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(documents ${CMAKE_INSTALL_DATAROOTDIR}/doc/sinter)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${documents})
install(FILES ${sinter_halide_dir}/share/doc/Halide/LICENSE.txt
        DESTINATION ${documents} RENAME LICENSE.Halide OPTIONAL)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/sinter)
install(EXPORT sinter NAMESPACE sinter:: FILE sinter-targets.cmake DESTINATION ${package})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/sinter-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/sinter-config.cmake
              ${PROJECT_BINARY_DIR}/sinter-config-version.cmake DESTINATION ${package})
