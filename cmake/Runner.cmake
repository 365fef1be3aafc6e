# tensormend-run, and the libraries that run a plan. They need neither Z3, protobuf nor SQLite. A GPU
# machine builds them with its own compiler, so but for the CPU's part they keep to what GCC 12 has.

add_subdirectory(base)

set(files platforms.cpp plan/*.cpp jobs/*.cpp measure/distance.cpp measure/race.cpp
          measure/variant_times.cpp cuda/code.cpp cuda/convolution.cpp cuda/device.cpp cuda/gemm.cpp
          cuda/limits.cpp)
set(needs nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

# Each back end is the real one, or one that reports its absence.
if(TENSORMEND_RUNNER_ONLY)
  list(APPEND files cpu/absent.cpp)
  tensormend_leave_out(runtime/cuda/vendor/nvrtc.cpp)
else()
  list(APPEND files cpu/executor.cpp cpu/isa.cpp cpu/loaded_code.cpp cpu/onednn.cpp cpu/timing.cpp
                    ort/bound_session.cpp ort/library.cpp)
  list(APPEND needs DNNL::dnnl OpenMP::OpenMP_CXX)
  tensormend_leave_out(runtime/cpu/absent.cpp)
endif()
if(TARGET found::cuda)
  list(APPEND files cuda/vendor/*.cpp)
  list(APPEND needs $<BUILD_INTERFACE:found::cuda>)
  tensormend_leave_out(runtime/cuda/absent.cpp)
  set_source_files_properties(
    runtime/cuda/vendor/library.cpp PROPERTIES COMPILE_DEFINITIONS TENSORMEND_CUDA_FOLDERS=${cuda_folders})
else()
  list(APPEND files cuda/absent.cpp)
  tensormend_leave_out(runtime/cuda/vendor/*.cpp)
endif()

list(TRANSFORM files PREPEND runtime/)
tensormend_library(executor FILES ${files} PUBLIC tensormend::base PRIVATE ${needs})
# So that a shared library can run plans, as Python's does.
set_target_properties(tensormend_base tensormend_executor PROPERTIES POSITION_INDEPENDENT_CODE ON)

# ONNX Runtime is loaded when it is needed, never linked.
target_include_directories(tensormend_executor SYSTEM PRIVATE ${onnxruntime_INCLUDE_DIR})
set_source_files_properties(
  runtime/ort/library.cpp PROPERTIES COMPILE_DEFINITIONS TENSORMEND_ORT_LIBRARY="${onnxruntime_LIBRARY}")

tensormend_library(cli FILES cli/common/*.cpp PUBLIC tensormend::executor CLI11::CLI11)
add_executable(tensormend-run cli/run/main.cpp)
target_link_libraries(tensormend-run PRIVATE tensormend::cli)
target_compile_definitions(tensormend-run PRIVATE TENSORMEND_VERSION="${PROJECT_VERSION}")
