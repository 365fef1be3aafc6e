# What each kernel library is linked with. The compiler carries it as bytes. It runs in other
# people's processes, so it has neither the C++ runtime nor a sanitizer.
tensormend_library(host FILES host/*.cpp)
target_include_directories(tensormend_host SYSTEM PRIVATE ${onnxruntime_INCLUDE_DIR})
target_compile_options(
  tensormend_host PRIVATE -O2 -g0 -fPIC -fno-exceptions -fno-rtti -fno-threadsafe-statics
                          -fvisibility=hidden -fno-sanitize=all -U_GLIBCXX_ASSERTIONS)

# All that nothing else has taken.
tensormend_library(runtime PUBLIC tensormend::executor tensormend::onnx_io
                           PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(tensormend_runtime SYSTEM PRIVATE ${onnxruntime_INCLUDE_DIR})
