# hexbridge_part(<name> [USES <part>...] [SUBFOLDERS <folder>...]): every source file of the current folder and of those
# below it that are named, as the static library hb_<name>.
function(hexbridge_part name)
  cmake_parse_arguments(ARG "" "" "USES;SUBFOLDERS" ${ARGN})
  list(TRANSFORM ARG_SUBFOLDERS APPEND /*.cc)
  file(GLOB sources CONFIGURE_DEPENDS *.cc ${ARG_SUBFOLDERS})
  add_library(hb_${name} STATIC ${sources})
  list(TRANSFORM ARG_USES PREPEND hb_)
  target_link_libraries(hb_${name} PUBLIC hexbridge_settings ${ARG_USES})
endfunction()

# hexbridge_module(<name> SOURCES <file>... USES <part>... EXPORTS <symbol>...): a library that is loaded at run time
# and exports nothing else.
function(hexbridge_module name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;EXPORTS" ${ARGN})
  add_library(${name} MODULE ${ARG_SOURCES})
  list(TRANSFORM ARG_USES PREPEND hb_)
  target_link_libraries(${name} PRIVATE ${ARG_USES})
  if(WIN32)
    set_target_properties(${name} PROPERTIES PREFIX "")
  else()
    file(CONFIGURE OUTPUT ${name}.map CONTENT "{ global: ${ARG_EXPORTS}; local: *; };\n")
    target_link_options(${name} PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${name}.map")
  endif()
endfunction()
