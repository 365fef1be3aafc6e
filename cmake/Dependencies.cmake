# What the libraries link. environment.yml provides it all, and the installed package reads this too.
find_package(dnnl CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(highs CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(OpenMP REQUIRED)
find_package(Z3 CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

# A library that comes without a CMake package.
function(tensormend_find name header)
  if(TARGET found::${name})
    return()
  endif()
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${ARGN} REQUIRED)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  add_library(found::${name} UNKNOWN IMPORTED)
  set_target_properties(
    found::${name} PROPERTIES IMPORTED_LOCATION ${${name}_LIBRARY}
                              INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

tensormend_find(sqlite3 sqlite3.h)
tensormend_find(xgboost xgboost/c_api.h)
tensormend_find(xxhash xxhash.h)
tensormend_find(onnxruntime onnxruntime_c_api.h onnxruntime onnxruntime/core/session)
