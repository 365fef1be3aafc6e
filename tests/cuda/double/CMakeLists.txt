file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tensormend-cuda-double MODULE ${sources})
tensormend_unite(tensormend-cuda-double)
target_include_directories(tensormend-cuda-double PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tensormend-cuda-double PRIVATE found::cuda ${CMAKE_DL_LIBS})
# It must load into a runner that the system's older compiler has built.
target_link_options(tensormend-cuda-double PRIVATE -static-libstdc++ -Wl,--exclude-libs,ALL)
target_compile_options(tensormend-cuda-double PRIVATE -O2)
target_compile_definitions(
  tensormend-cuda-double PRIVATE C_COMPILER="${CMAKE_CXX_COMPILER}" DESCRIPTION_FILE="${h100}"
                                 CUDNN_FILE="${cudnn_FILE}" NVRTC_FILE="${nvrtc_FILE}")

# The real cuDNN opens its own toolkit's cuBLASLt by name. So the double poses as the other major
# version, and an empty file hides the real runtime.
file(STRINGS ${cudart_INCLUDE_DIR}/cuda_runtime_api.h is_12 REGEX "define CUDART_VERSION +12")
set(real 13)
set(other 12)
if(is_12)
  set(real 12)
  set(other 13)
endif()
file(GLOB stale ${CMAKE_CURRENT_BINARY_DIR}/lib*.so.*)
file(REMOVE ${stale} ${CMAKE_CURRENT_BINARY_DIR}/libcudart.so.${real})
file(TOUCH ${CMAKE_CURRENT_BINARY_DIR}/libcudart.so.${real})
foreach(name cudart.so.${other} cublasLt.so.${other} nvrtc.so.${other} cudnn.so.9)
  file(CREATE_LINK libtensormend-cuda-double.so ${CMAKE_CURRENT_BINARY_DIR}/lib${name} SYMBOLIC)
endforeach()
