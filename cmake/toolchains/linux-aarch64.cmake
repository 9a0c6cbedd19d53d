# Linux on Arm, with Debian's g++-aarch64-linux-gnu. Tests run under qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

# ONNX Runtime crashes on the host's /proc/cpuinfo, so qemu gets a root in which that file describes Arm cores.
set(qemu_root ${CMAKE_BINARY_DIR}/qemu-root)
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
math(EXPR last_core "${cores} - 1")
file(WRITE ${qemu_root}/proc/cpuinfo "")
foreach(core RANGE ${last_core})
  file(APPEND ${qemu_root}/proc/cpuinfo "processor : ${core}\nCPU implementer : 0x41\nCPU architecture: 8\n"
                                        "CPU variant : 0x0\nCPU part : 0xd0b\nCPU revision : 0\n\n")
endforeach()
file(CREATE_LINK /usr/aarch64-linux-gnu/lib ${qemu_root}/lib SYMBOLIC)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${qemu_root})
