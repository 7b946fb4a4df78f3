#pragma once

namespace nybble::runtime {

// A hash of the sources, the compiler and the flags of everything that shapes a compiled model. It is the same for
// the command and for any program that links the library of the same build. build_digest.cmake writes its definition.
const char* build_digest();

}  // namespace nybble::runtime
