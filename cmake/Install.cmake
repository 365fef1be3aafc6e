# `cmake --install`: both programs, the libraries with their headers, and the package `tensormend`.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(folders base cache compiler corrector mltp mutant_generator onnx_io optimizer runtime)
set(libraries executor ${folders})
list(TRANSFORM libraries PREPEND tensormend_)
set(header_folder ${CMAKE_INSTALL_INCLUDEDIR}/tensormend)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tensormend)

# The dependencies stay where the build found them.
cmake_path(GET sqlite3_LIBRARY PARENT_PATH dependency_libraries)
cmake_path(GET dependency_libraries PARENT_PATH dependency_prefix)
set_target_properties(tensormend tensormend-run PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS tensormend tensormend-run ${libraries} EXPORT tensormend
        INCLUDES DESTINATION ${header_folder})
install(DIRECTORY ${folders} DESTINATION ${header_folder} FILES_MATCHING PATTERN *.h
        PATTERN builtin EXCLUDE PATTERN vendor EXCLUDE)
install(FILES LICENSE TYPE DOC)

install(EXPORT tensormend NAMESPACE tensormend:: FILE Targets.cmake DESTINATION ${package_folder})
configure_file(cmake/tensormendConfig.cmake.in package/tensormendConfig.cmake @ONLY)
write_basic_package_version_file(package/tensormendConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/Dependencies.cmake ${PROJECT_BINARY_DIR}/package/tensormendConfig.cmake
              ${PROJECT_BINARY_DIR}/package/tensormendConfigVersion.cmake
        DESTINATION ${package_folder})
