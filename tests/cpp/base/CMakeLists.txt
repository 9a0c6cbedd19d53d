file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(base_tests ${sources})
target_link_libraries(base_tests PRIVATE hb_base GTest::gtest_main)
target_include_directories(base_tests PRIVATE ..)
add_test(NAME base COMMAND base_tests)

# What the tests load and start.
set(fixtures ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fixtures)
add_library(dependency SHARED fixtures/dependency.cc)
add_library(plugin MODULE fixtures/plugin.cc)
add_executable(child fixtures/child.cc)
target_link_libraries(dependency PRIVATE hexbridge_settings)
target_link_libraries(plugin PRIVATE hexbridge_settings dependency)
target_link_libraries(child PRIVATE hb_base)
set_target_properties(dependency plugin child PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${fixtures}
                      RUNTIME_OUTPUT_DIRECTORY ${fixtures} BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
add_dependencies(base_tests plugin child)
if(WIN32)
  set_target_properties(dependency plugin PROPERTIES PREFIX "")
elseif(CMAKE_CROSSCOMPILING_EMULATOR)
  # A program under qemu-user can start only the host's programs.
  set_target_properties(child PROPERTIES OUTPUT_NAME child.elf)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
  file(GENERATE OUTPUT ${fixtures}/child CONTENT "#!/bin/sh\nexec ${emulator} \"$0.elf\" \"$@\"\n"
       FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
endif()
