tensormend_library(
  optimizer PUBLIC tensormend::corrector tensormend::mutant_generator tensormend::compiler
  PRIVATE highs::highs nlohmann_json::nlohmann_json z3::libz3)

# Each file of built-in rules becomes a string in the program.
file(GLOB rule_files CONFIGURE_DEPENDS rules/builtin/*.rules)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${rule_files})
set(entries "")
foreach(path IN LISTS rule_files)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND entries "BuiltinFile{\"builtin/${name}\", R\"rules(${text})rules\"},\n")
endforeach()
file(CONFIGURE OUTPUT builtin_rules.inc CONTENT "@entries@" @ONLY)
set_source_files_properties(rules/rules.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

set_source_files_properties(
  version.cpp PROPERTIES COMPILE_DEFINITIONS TENSORMEND_VERSION="${PROJECT_VERSION}")
