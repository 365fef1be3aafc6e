# A script: cmake -DROOT=DIR -DLIST=FILE -DOUTPUT=FILE -P CodeDigest.cmake
# Writes the definition of `code_digest`, from the sources that LIST names relative to ROOT.
file(STRINGS ${LIST} sources)
set(all "")
foreach(source IN LISTS sources)
  file(SHA256 ${ROOT}/${source} digest)
  string(APPEND all "${source} ${digest}\n")
endforeach()
string(SHA256 digest "${all}")
file(WRITE ${OUTPUT} "#include \"cache/code_digest.h\"

tensormend::Digest tensormend::code_digest() { return Digest::of(\"${digest}\"); }
")
