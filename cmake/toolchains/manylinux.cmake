# Linux with glibc 2.28 or later, with conda-forge's GCC and its sysroot of that version on PATH.
# CMAKE_SYSTEM_PROCESSOR is x86_64 or aarch64.
set(CMAKE_SYSTEM_NAME Linux)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CMAKE_SYSTEM_PROCESSOR)
set(CMAKE_CXX_COMPILER ${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu-g++)
# The user's C++ library may be older than this compiler's.
foreach(kind EXE MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc")
endforeach()
