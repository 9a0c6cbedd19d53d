# The target `hexbridge_headers`: ONNX Runtime 1.24.2, Highway, fmt, nlohmann/json, xxHash, CLI11 and OpenCL, as
# headers only.
set(HEXBRIDGE_INCLUDE_DIRS "$ENV{HEXBRIDGE_INCLUDE_DIRS}" CACHE STRING
    "Folders that hold the third-party headers, for offline builds. When empty, pinned copies are fetched.")

set(header_dirs ${HEXBRIDGE_INCLUDE_DIRS})
if(NOT header_dirs)
  hexbridge_fetch(headers ${CMAKE_BINARY_DIR}/headers "set HEXBRIDGE_INCLUDE_DIRS")
  file(GLOB header_dirs ${CMAKE_BINARY_DIR}/headers/*/include)
endif()
find_path(HEXBRIDGE_ORT_INCLUDE_DIR onnxruntime_ep_c_api.h HINTS ${header_dirs}
          PATH_SUFFIXES onnxruntime onnxruntime/core/session NO_CMAKE_FIND_ROOT_PATH REQUIRED)

add_library(hexbridge_headers INTERFACE)
target_include_directories(hexbridge_headers SYSTEM INTERFACE ${header_dirs})
