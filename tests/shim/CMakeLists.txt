hexbridge_module(QnnShim SOURCES shim.cc device.cc cues.cc USES base EXPORTS QnnInterface_getProviders)

# A fake of the driver's allocator. It lies outside the provider's search path, so that only tests that ask for it find
# it.
hexbridge_module(cdsprpc SOURCES rpcmem.cc EXPORTS rpcmem_alloc rpcmem_free rpcmem_to_fd)
set_target_properties(cdsprpc PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/out/fastrpc)
