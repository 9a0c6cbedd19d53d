file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(hexbridge-tool ${sources})
target_link_libraries(hexbridge-tool PRIVATE hb_session)
install(TARGETS hexbridge-tool DESTINATION ${HEXBRIDGE_LIBRARY_DIR})
