tensormend_library(onnx_io PUBLIC tensormend::mltp PRIVATE ONNX::onnx protobuf::libprotobuf)
