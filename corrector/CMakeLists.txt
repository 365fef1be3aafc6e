tensormend_library(corrector PUBLIC tensormend::mltp)
