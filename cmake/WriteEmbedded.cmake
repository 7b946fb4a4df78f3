# Writes OUTPUT, which defines the FUNCTION that HEADER declares. It gives a span of paths with their texts. INPUTS is a
# file with a path on each line, relative to ROOT.
file(STRINGS ${INPUTS} paths)
foreach(path IN LISTS paths)
  file(READ ${ROOT}/${path} text)
  string(APPEND entries "    {\"${path}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"${HEADER}\"

auto ${FUNCTION}() -> decltype(${FUNCTION}()) {
  static constexpr decltype(${FUNCTION}())::value_type kFiles[] = {
${entries}  };
  return kFiles;
}
")
