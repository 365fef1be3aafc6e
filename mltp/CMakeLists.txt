tensormend_library(mltp PUBLIC tensormend::base PRIVATE z3::libz3)
