# cmake -B build -DCMAKE_PREFIX_PATH="<Hexbridge's prefix>;<ONNX Runtime's release folder>"
cmake_minimum_required(VERSION 3.20)
project(classify LANGUAGES CXX)

find_package(Hexbridge 0.1 REQUIRED)
find_path(ORT_INCLUDE_DIR onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime REQUIRED)
find_library(ORT_LIBRARY onnxruntime REQUIRED)
find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)

add_executable(classify main.cc picture.cc)
target_include_directories(classify SYSTEM PRIVATE ${ORT_INCLUDE_DIR} ${STB_INCLUDE_DIR})
target_link_libraries(classify PRIVATE Hexbridge::Hexbridge ${ORT_LIBRARY})
