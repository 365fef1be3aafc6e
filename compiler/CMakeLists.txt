tensormend_library(compiler PUBLIC tensormend::cache tensormend::runtime
                            PRIVATE found::xgboost nlohmann_json::nlohmann_json)

# The C++ compiler's driver compiles generated C too.
set_source_files_properties(
  cpu/compiler.cpp PROPERTIES COMPILE_DEFINITIONS TENSORMEND_C_COMPILER="${CMAKE_CXX_COMPILER}")

tensormend_embed(cpu/prelude.c cpu/print_c.cpp)
tensormend_embed(cpu/prelude64.c cpu/print_c.cpp)
tensormend_embed(cpu/prelude_elementary.c cpu/print_c.cpp)
tensormend_embed(cpu/prelude_half.c cpu/print_c.cpp)
tensormend_embed(cpu/prelude_narrow.c cpu/print_c.cpp)
tensormend_embed(cpu/prelude_runs.c cpu/print_c.cpp)
tensormend_embed(cpu/prelude_index.c cpu/print_c.cpp)
tensormend_embed(cpu/prelude_integer.c cpu/print_c.cpp)
tensormend_embed(cuda/prelude.cu cuda/print_cuda.cpp)
tensormend_embed(../runtime/host/tables.h library/print_tables.cpp)

set(host ${PROJECT_BINARY_DIR}/runtime/libtensormend_host.a)
set_source_files_properties(
  cpu/host_archive.cpp PROPERTIES COMPILE_DEFINITIONS TENSORMEND_HOST_ARCHIVE="${host}" OBJECT_DEPENDS ${host})
add_dependencies(tensormend_compiler tensormend_host)
