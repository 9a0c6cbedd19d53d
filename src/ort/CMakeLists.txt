file(GLOB sources CONFIGURE_DEPENDS *.cc)
hexbridge_module(onnxruntime_ep_hexbridge SOURCES ${sources} USES session
                 EXPORTS CreateEpFactories ReleaseEpFactory HexbridgeAnnounce HexbridgeMeasure HexbridgeReport
                         HexbridgeTerminate)
target_include_directories(onnxruntime_ep_hexbridge SYSTEM PRIVATE ${HEXBRIDGE_ORT_INCLUDE_DIR})
if(NOT WIN32)
  # Backends stay loaded and hold a pointer to our log callback, so the plugin must never be unloaded either.
  target_link_options(onnxruntime_ep_hexbridge PRIVATE LINKER:-z,nodelete)
endif()
install(TARGETS onnxruntime_ep_hexbridge DESTINATION ${HEXBRIDGE_LIBRARY_DIR})
