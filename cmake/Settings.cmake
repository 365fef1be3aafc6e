set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF) # The scanner's flags would confuse ccache and clang-tidy.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Designated initializers leave out the fields whose default is wanted.
add_compile_options(-Wall -Wextra -Wpedantic -Wno-missing-field-initializers)
if(TENSORMEND_WERROR)
  add_compile_options(-Werror)
endif()
if(TENSORMEND_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

# With CMAKE_UNITY_BUILD, compiles the target's files a folder at a time. Most of a file's time goes to
# the standard library's templates, which are then parsed and instantiated once.
function(tensormend_unite target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()

# Keeps files out of all libraries.
function(tensormend_leave_out)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  set_property(GLOBAL APPEND PROPERTY TENSORMEND_TAKEN_SOURCES ${sources})
endfunction()

# The library tensormend::<name>, of the given FILES, or else of all in this folder that no earlier
# library has. The other arguments go to target_link_libraries.
function(tensormend_library name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "FILES;PUBLIC;PRIVATE")
  if(NOT given_FILES)
    set(given_FILES *.cpp)
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${given_FILES})
  get_property(taken GLOBAL PROPERTY TENSORMEND_TAKEN_SOURCES)
  list(REMOVE_ITEM sources ${taken})
  set_property(GLOBAL APPEND PROPERTY TENSORMEND_TAKEN_SOURCES ${sources})
  add_library(tensormend_${name} STATIC ${sources})
  tensormend_unite(tensormend_${name})
  add_library(tensormend::${name} ALIAS tensormend_${name})
  set_target_properties(tensormend_${name} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(tensormend_${name} PUBLIC cxx_std_23)
  target_include_directories(tensormend_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_link_libraries(tensormend_${name} PUBLIC ${given_PUBLIC} PRIVATE ${given_PRIVATE})
endfunction()

# Gives the file `source` the text of `file` as a string literal, to include as <its name>.inc.
function(tensormend_embed file source)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  cmake_path(GET file FILENAME name)
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "R\"text(@text@)text\"" @ONLY)
  set_source_files_properties(${source} PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
