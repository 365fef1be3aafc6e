# Everything that builds, tests and lints Tensormend. scripts/setup.sh creates it.
name: tensormend
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=16
  - cmake>=4.4
  - ninja
  - ccache
  - zlib
  - libonnx=1.22
  - onnxruntime-cpp=1.24.2=*cpu
  - onednn=3.*=omp*
  - libz3
  - highs
  - libxgboost=*=cpu*
  - libsqlite
  - cli11
  - fmt
  - nlohmann_json
  - indicators
  - xxhash
  - gtest
  - gmock
  - rapidcheck
  - clang-tools=22.1.0 # unpinned, it solves to version 10
  - clang-22=22.1.0 # clang-tidy takes its builtin headers from here
  - python=3.11
  - onnx=1.22
  - pytest
  - ruff
  - mypy
