cmake_minimum_required(VERSION 3.25)
project(tensormend VERSION 0.1.0 LANGUAGES CXX)

option(TENSORMEND_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TENSORMEND_WERROR "Treat compiler warnings as errors" OFF)
option(TENSORMEND_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)

# The little of the other folders that running a plan needs.
tensormend_library(
  base FILES mltp/digest.cpp mltp/scanner.cpp onnx_io/array.cpp onnx_io/mapped_file.cpp
             onnx_io/output_file.cpp
  PUBLIC fmt::fmt PRIVATE found::xxhash)

# Includes point one way, from the later of these to the earlier.
add_subdirectory(mltp)
add_subdirectory(mutant_generator)
add_subdirectory(corrector)
add_subdirectory(onnx_io)
add_subdirectory(runtime)
add_subdirectory(optimizer)
add_subdirectory(cli)

if(TENSORMEND_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
