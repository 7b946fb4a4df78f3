# Writes OUTPUT, which defines build_digest(). INPUTS is a file with the compiler's settings on its first line, and then
# the path of a source on each.
file(STRINGS ${INPUTS} lines ENCODING UTF-8)
list(POP_FRONT lines hashes)
foreach(source IN LISTS lines)
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 digest "${hashes}")
file(WRITE ${OUTPUT} "#include \"runtime/build_digest.h\"

const char* nybble::runtime::build_digest() { return \"${digest}\"; }
")
