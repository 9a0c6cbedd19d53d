# Windows from Linux, with the Clang, libc++ and mingw-w64 in Zig (`pip install ziglang`). x64 tests run under Wine,
# and .ci/cross gives ARM64 tests an emulator.
# CMAKE_SYSTEM_PROCESSOR is AMD64 or ARM64.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_CXX_COMPILER ${CMAKE_CURRENT_LIST_DIR}/zig-clang++)
set(CMAKE_RC_COMPILER true)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CMAKE_SYSTEM_PROCESSOR)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "ARM64")
  set(CMAKE_CXX_FLAGS_INIT --target=aarch64-windows-gnu)
else()
  set(CMAKE_CXX_FLAGS_INIT --target=x86_64-windows-gnu)
  set(CMAKE_CROSSCOMPILING_EMULATOR wine)
endif()

foreach(step CREATE APPEND)
  set(CMAKE_CXX_ARCHIVE_${step} "zig ar qc <TARGET> <OBJECTS>")
endforeach()
set(CMAKE_CXX_ARCHIVE_FINISH "")
