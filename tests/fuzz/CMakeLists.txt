# .ci/fuzz links and runs it. Other builds only compile it.
set(readers ${PROJECT_SOURCE_DIR}/src/program/context_metadata.cc ${PROJECT_SOURCE_DIR}/src/program/program.cc)
if(HEXBRIDGE_SANITIZE MATCHES fuzzer)
  add_executable(fuzz_readers readers.cc ${readers})
  target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzz_readers OBJECT readers.cc)
endif()
target_link_libraries(fuzz_readers PRIVATE hb_ir)
