hexbridge_module(QnnShim SOURCES shim.cc device.cc cues.cc system.cc USES base
                 EXPORTS QnnInterface_getProviders QnnSystemInterface_getProviders)

# A fake of the driver's allocator. It lies outside the provider's search path, so that only tests that ask for it find
# it.
hexbridge_module(cdsprpc SOURCES rpcmem.cc EXPORTS rpcmem_alloc rpcmem_free rpcmem_to_fd)
set_target_properties(cdsprpc PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/out/fastrpc)

# Preloaded, it shows a process the NPU's device files.
hexbridge_module(device_files SOURCES device_files.cc EXPORTS opendir openat access)
target_link_libraries(device_files PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(device_files PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/out/fixtures)
