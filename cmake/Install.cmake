include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tegula)
target_include_directories(tegula INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
install(TARGETS tegula EXPORT tegula-targets)
install(EXPORT tegula-targets NAMESPACE tegula:: DESTINATION ${package_folder})
install(DIRECTORY include/tegula TYPE INCLUDE)
# A program keeps working in every later release.
write_basic_package_version_file(tegula-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/tegula-config.cmake cmake/TegulaKernels.cmake ${PROJECT_BINARY_DIR}/tegula-config-version.cmake
        DESTINATION ${package_folder})
