tensormend_library(cache PUBLIC tensormend::base PRIVATE found::sqlite3)

# All the code that a stored proof or time can depend on.
set(folders base mltp mutant_generator corrector onnx_io runtime compiler optimizer)
list(TRANSFORM folders PREPEND ${PROJECT_SOURCE_DIR}/)
list(TRANSFORM folders APPEND /*)
file(GLOB_RECURSE code CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${folders})
list(FILTER code INCLUDE REGEX "/[^./][^/]*\\.(h|c|cpp|cu|rules)$")
list(JOIN code "\n" lines)
file(CONFIGURE OUTPUT code.txt CONTENT "@lines@\n" @ONLY)
list(TRANSFORM code PREPEND ${PROJECT_SOURCE_DIR}/)
add_custom_command(
  OUTPUT code_digest.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DLIST=code.txt -DOUTPUT=code_digest.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/CodeDigest.cmake
  DEPENDS ${code} ${CMAKE_CURRENT_BINARY_DIR}/code.txt ${PROJECT_SOURCE_DIR}/cmake/CodeDigest.cmake)
target_sources(tensormend_cache PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/code_digest.cpp)
