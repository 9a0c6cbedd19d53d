include(${PROJECT_SOURCE_DIR}/cmake/GoogleTestLibrary.cmake)

# hexbridge_test(<folder> USES <part>...): the tests of one folder, as one program.
function(hexbridge_test folder)
  cmake_parse_arguments(ARG "" "" "USES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${folder}_tests ${sources})
  list(TRANSFORM ARG_USES PREPEND hb_)
  target_link_libraries(${folder}_tests PRIVATE ${ARG_USES} GTest::gtest_main)
  target_include_directories(${folder}_tests PRIVATE .)
  add_test(NAME ${folder} COMMAND ${folder}_tests)
endfunction()

add_subdirectory(base)
add_subdirectory(ort)
hexbridge_test(opencl USES opencl)
hexbridge_test(cpu USES cpu)
