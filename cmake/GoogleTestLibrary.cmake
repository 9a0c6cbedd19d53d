# The target GTest::gtest_main: from the given source, else as installed, else as conda-forge builds it.
set(HEXBRIDGE_GTEST_SOURCE "" CACHE PATH "GoogleTest's source tree, which a cross build needs")

# conda-forge has no build for Windows on Arm, so on Windows it is built from its source.
if(WIN32 AND NOT HEXBRIDGE_GTEST_SOURCE)
  include(FetchContent)
  FetchContent_Declare(googletest GIT_REPOSITORY https://github.com/google/googletest GIT_TAG v1.15.2 GIT_SHALLOW ON
                       SOURCE_SUBDIR only-download)
  FetchContent_MakeAvailable(googletest)
  set(HEXBRIDGE_GTEST_SOURCE ${googletest_SOURCE_DIR})
endif()

if(HEXBRIDGE_GTEST_SOURCE)
  add_library(gtest_main STATIC ${HEXBRIDGE_GTEST_SOURCE}/googletest/src/gtest-all.cc
                                ${HEXBRIDGE_GTEST_SOURCE}/googletest/src/gtest_main.cc)
  target_include_directories(gtest_main SYSTEM PUBLIC ${HEXBRIDGE_GTEST_SOURCE}/googletest/include
                                               PRIVATE ${HEXBRIDGE_GTEST_SOURCE}/googletest)
  set_target_properties(gtest_main PROPERTIES UNITY_BUILD OFF)
  add_library(GTest::gtest_main ALIAS gtest_main)
  return()
endif()

find_package(GTest QUIET)
if(NOT GTest_FOUND)
  set(fetched ${CMAKE_BINARY_DIR}/gtest)
  hexbridge_fetch(gtest ${fetched} "install GoogleTest")
  find_package(GTest CONFIG REQUIRED PATHS ${fetched}/gtest NO_DEFAULT_PATH)
endif()
