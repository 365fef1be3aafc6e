find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
include(GoogleTest)

if(NOT TENSORMEND_SANITIZE)
  add_compile_options(-O1)
endif()
set(h100 ${PROJECT_SOURCE_DIR}/runtime/cuda/h100.json)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
add_library(tensormend-test-support STATIC ${sources})
tensormend_unite(tensormend-test-support)
target_link_libraries(tensormend-test-support PUBLIC tensormend::optimizer GTest::gmock rapidcheck)
# The ONNX package's own test models, if its Python side is installed.
file(GLOB onnx_tests ${ONNX_DIR}/../../python3.*/site-packages/onnx/backend/test/data)
list(POP_FRONT onnx_tests onnx_test_data)
set_source_files_properties(
  support/node_tests.cpp PROPERTIES COMPILE_DEFINITIONS ONNX_TEST_DATA="${onnx_test_data}")
set_source_files_properties(
  support/sanitized.cpp PROPERTIES COMPILE_DEFINITIONS C_COMPILER="${CMAKE_CXX_COMPILER}")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(tensormend-tests ${sources} support/main.cpp)
tensormend_unite(tensormend-tests)
target_link_libraries(tensormend-tests PRIVATE tensormend-test-support)
add_dependencies(tensormend-tests tensormend-run)
set_source_files_properties(
  cuda/lowering_test.cpp compiler/tuner_test.cpp PROPERTIES COMPILE_DEFINITIONS H100_DESCRIPTION="${h100}")
gtest_discover_tests(tensormend-tests DISCOVERY_MODE PRE_TEST TEST_FILTER -OnTheDouble.*)

add_executable(tensormend-schema-tests onnx_io/schema_walk.cpp)
target_link_libraries(
  tensormend-schema-tests PRIVATE tensormend::onnx_io ONNX::onnx protobuf::libprotobuf GTest::gtest_main)
gtest_discover_tests(tensormend-schema-tests DISCOVERY_MODE PRE_TEST)

add_executable(tensormend-gpu-check-jobs cuda/gpu_check_jobs.cpp)
target_link_libraries(tensormend-gpu-check-jobs PRIVATE tensormend-test-support)

add_executable(tensormend-forced-compile differential/forced_compile.cpp)
target_link_libraries(tensormend-forced-compile PRIVATE tensormend-test-support)

if(TARGET found::cuda)
  add_subdirectory(cuda/double)
  gtest_discover_tests(
    tensormend-tests DISCOVERY_MODE PRE_TEST TEST_FILTER OnAGpu.*:OnTheDouble.* TEST_PREFIX Double.
    PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/cuda/double
               ENVIRONMENT_MODIFICATION DOUBLE_FAULT=set:none)
endif()

# These are only kept compiling. scripts/fuzz builds the fuzzers with Clang.
add_library(tensormend-unlinked OBJECT fuzz/npy_fuzzer.cpp fuzz/text_fuzzer.cpp
                                       ../runtime/cpu/absent.cpp ../runtime/cuda/absent.cpp)
target_link_libraries(tensormend-unlinked PRIVATE tensormend::runtime)
set_target_properties(tensormend-unlinked PROPERTIES UNITY_BUILD OFF) # Both fuzzers have one entry point.

# It counts allocations by replacing malloc, which a sanitizer does too.
if(NOT TENSORMEND_SANITIZE)
  add_library(tensormend-malloc-counter MODULE preload/malloc_counter.cpp)
  set_target_properties(
    tensormend-malloc-counter PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endif()
