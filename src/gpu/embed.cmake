# Writes OUTPUT, which defines kernel_files(). INPUTS is a file with a path on each line, relative to ROOT.
file(STRINGS ${INPUTS} paths)
foreach(path IN LISTS paths)
  file(READ ${ROOT}/${path} text)
  string(APPEND entries "    {\"${path}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"gpu/kernel_files.h\"

std::span<const nybble::gpu::KernelFile> nybble::gpu::kernel_files() {
  static constexpr KernelFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
