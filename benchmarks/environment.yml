# What exporting the benchmark models needs. It is apart so that the main environment stays small.
name: tensormend-benchmarks
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu=2.10
  - torchvision
  - transformers
  - onnx
  - pip
