tensormend_library(mutant_generator PUBLIC tensormend::mltp)
