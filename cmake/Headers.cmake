# The target `hexbridge_headers`: ONNX Runtime 1.24.2, Highway, fmt, nlohmann/json, xxHash and OpenCL, as headers only.
set(HEXBRIDGE_INCLUDE_DIRS "$ENV{HEXBRIDGE_INCLUDE_DIRS}" CACHE STRING
    "Folders that hold the third-party headers, for offline builds. When empty, pinned copies are fetched.")

set(header_dirs ${HEXBRIDGE_INCLUDE_DIRS})
if(NOT header_dirs)
  set(fetch_script ${CMAKE_CURRENT_LIST_DIR}/fetch_headers.py)
  file(SHA1 ${fetch_script} pins)
  set(fetched ${CMAKE_BINARY_DIR}/headers)
  if(NOT EXISTS ${fetched}/${pins})
    find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
    execute_process(COMMAND ${Python_EXECUTABLE} ${fetch_script} ${fetched} RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR "Could not fetch the headers. Run `pip install py-rattler`, or set HEXBRIDGE_INCLUDE_DIRS.")
    endif()
    file(TOUCH ${fetched}/${pins})
  endif()
  file(GLOB header_dirs ${fetched}/*/include)
endif()
find_path(HEXBRIDGE_ORT_INCLUDE_DIR onnxruntime_ep_c_api.h HINTS ${header_dirs}
          PATH_SUFFIXES onnxruntime onnxruntime/core/session NO_CMAKE_FIND_ROOT_PATH REQUIRED)

add_library(hexbridge_headers INTERFACE)
target_include_directories(hexbridge_headers SYSTEM INTERFACE ${header_dirs})
