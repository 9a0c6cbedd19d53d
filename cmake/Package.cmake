# What `cmake --install` adds to the libraries, for find_package(Hexbridge). A wheel needs none of it.
include(CMakePackageConfigHelpers)

set(package_dir lib/cmake/Hexbridge)
configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/HexbridgeConfig.cmake.in package/HexbridgeConfig.cmake
                              INSTALL_DESTINATION ${package_dir} PATH_VARS HEXBRIDGE_LIBRARY_DIR)
write_basic_package_version_file(package/HexbridgeConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_dir})
install(DIRECTORY include/hexbridge DESTINATION include)
install(FILES LICENSE DESTINATION share/doc/hexbridge)
