cmake_minimum_required(VERSION 3.25)
project(Hexbridge VERSION 0.1.0 LANGUAGES CXX)

option(HEXBRIDGE_TESTS "Build the C++ tests and the libraries that the Python tests use" OFF)
set(HEXBRIDGE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")
set(HEXBRIDGE_LIBRARY_DIR lib/hexbridge CACHE STRING "Where the libraries and the tool are installed, under the prefix")

# Besides CMake's build types there is Quick, for cross checks and sanitizers, which optimises only the kernels.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
# There are no C++ modules here, and looking for them needs a tool that not every compiler comes with.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# With -DCMAKE_UNITY_BUILD=ON, which makes a cold build three times faster, the files of a target share their file-local
# names, so those must differ.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
# The provider finds its backends and its tool beside itself.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/out)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/out)
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

include(cmake/Fetch.cmake)
include(cmake/Headers.cmake)
include(cmake/Targets.cmake)
find_package(Threads REQUIRED)

add_library(hexbridge_settings INTERFACE)
target_include_directories(hexbridge_settings INTERFACE src)
target_link_libraries(hexbridge_settings INTERFACE hexbridge_headers Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(hexbridge_settings INTERFACE HEXBRIDGE_VERSION="${PROJECT_VERSION}")
if(MSVC)
  target_compile_options(hexbridge_settings INTERFACE /utf-8 /bigobj)
else()
  target_compile_options(hexbridge_settings INTERFACE -Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers
                         $<$<CXX_COMPILER_ID:GNU>:-Wno-free-nonheap-object>)
endif()
if(WIN32)
  # The last lets std::mutex work with the older msvcp140.dll that a host may have loaded.
  target_compile_definitions(hexbridge_settings INTERFACE NOMINMAX _USE_MATH_DEFINES _CRT_SECURE_NO_WARNINGS
                             _DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR)
endif()
if(HEXBRIDGE_SANITIZE)
  target_compile_options(hexbridge_settings INTERFACE -fsanitize=${HEXBRIDGE_SANITIZE} -fno-sanitize-recover=all -g1)
  target_link_options(hexbridge_settings INTERFACE -fsanitize=${HEXBRIDGE_SANITIZE})
  # Under a sanitizer Highway turns on checks that need its library, and we use only its headers.
  target_compile_definitions(hexbridge_settings INTERFACE HWY_IS_DEBUG_BUILD=0)
endif()

foreach(part base ir onnx passes qnn/abi qnn/codec options qnn/client program device partition compile padding runtime
             verify decoder tiers ep_context report session ort tool backends/common backends/cpu backends/opencl)
  add_subdirectory(src/${part})
endforeach()

if(NOT SKBUILD)
  include(cmake/Package.cmake)
endif()

if(HEXBRIDGE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT CMAKE_CROSSCOMPILING)
    add_subdirectory(tests/shim)
    add_subdirectory(tests/fuzz)
  endif()
endif()
