hexbridge_part(backend_common USES codec passes)

# hexbridge_backend(<library> <part>): a QNN backend around the part that defines MakeEngine.
function(hexbridge_backend library part)
  hexbridge_module(${library} SOURCES ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports/exports.cc
                   USES backend_common ${part} EXPORTS QnnInterface_getProviders HexbridgeBackend_getExtension)
  install(TARGETS ${library} DESTINATION ${HEXBRIDGE_LIBRARY_DIR})
endfunction()
