# NVIDIA's libraries are loaded when they are needed, so building takes only their headers. All but
# the runtime may be Python wheels, whose folders are in the list TENSORMEND_CUDA_HINTS.
#
# If all are found this defines the target found::cuda, and <name>_FILE for each library.

find_program(nvcc_PROGRAM nvcc)
set(hints ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda)
if(nvcc_PROGRAM)
  file(REAL_PATH ${nvcc_PROGRAM} nvcc)
  cmake_path(SET toolkit NORMALIZE ${nvcc}/../..)
  list(APPEND hints ${toolkit})
endif()

list(APPEND hints ${TENSORMEND_CUDA_HINTS})

set(libraries cudart cublasLt cudnn)
set(headers cuda_runtime_api.h cublasLt.h cudnn_graph.h)
set(missing FATAL_ERROR)
if(NOT TENSORMEND_RUNNER_ONLY)
  set(missing STATUS)
  list(APPEND libraries nvrtc)
  list(APPEND headers nvrtc.h)
endif()

set(include_folders "")
set(library_folders "")
foreach(name header IN ZIP_LISTS libraries headers)
  find_path(${name}_INCLUDE_DIR ${header} HINTS ${hints} PATH_SUFFIXES include)
  # A wheel has no name without a version.
  find_library(
    ${name}_FILE NAMES ${name} lib${name}.so.13 lib${name}.so.12 lib${name}.so.9 NAMES_PER_DIR
    HINTS ${${name}_INCLUDE_DIR}/.. ${hints} PATH_SUFFIXES lib64 lib)
  if(NOT ${name}_INCLUDE_DIR OR NOT ${name}_FILE)
    message(${missing} "No CUDA back end without ${name}. Add its folder to TENSORMEND_CUDA_HINTS.")
    return()
  endif()
  cmake_path(GET ${name}_FILE PARENT_PATH folder)
  list(APPEND include_folders ${${name}_INCLUDE_DIR})
  list(APPEND library_folders "\"${folder}/\"")
endforeach()

include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_INCLUDES ${include_folders})
check_cxx_source_compiles(
  "#include <cudnn_graph.h>
   static_assert(CUDART_VERSION >= 12080 && CUDNN_VERSION >= 90800);
   int main() {}"
  cuda_is_recent)
if(NOT cuda_is_recent)
  message(${missing} "The CUDA back end needs the headers of a whole toolkit from 12.8 on, and of cuDNN from "
                     "9.8 on. Found ${include_folders}. Set CUDAToolkit_ROOT for another toolkit.")
  return()
endif()

list(REMOVE_DUPLICATES library_folders)
list(JOIN library_folders "," cuda_folders)
add_library(found::cuda INTERFACE IMPORTED)
target_include_directories(found::cuda INTERFACE ${include_folders})
