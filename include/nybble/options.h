#pragma once

#include <cstdint>
#include <string>

namespace nybble {

enum class Precision : uint8_t {
  normal,  ///< An unquantised layer computes in fp32; a quantised one may round its activations to int8.
  high,    ///< Neither activations nor scales are rounded.
  low,     ///< Also permits fp16 and bf16 arithmetic wherever a backend is faster with it.
};

/// How a model is loaded. Each field is the command's option of the same name. Later releases add fields at the end.
struct Options {
  /// Quantises convolution and linear weights to 2, 3, 4, 5, 6 or 8 bits. 0 keeps them as stored.
  int bits = 0;
  /// Weights per scale, at least 16. kPerChannel gives each output channel one scale; 0 lets nybble choose.
  int group = 0;
  /// Stores no offsets.
  bool symmetric = false;
  /// Gives small and sensitive layers `bits` too, instead of more.
  bool uniform = false;
  /// Applies `bits` to weights that are already quantised.
  bool requantize = false;
  Precision precision = Precision::normal;
  /// "cpu", "reference" or "auto".
  std::string backend = "cpu";
  /// Fails instead of moving a step that the backend lacks to another.
  bool no_fallback = false;
  /// "best", "portable", "avx2", "avx512" or "avx512-vnni".
  std::string isa = "best";
  /// 0 uses the physical performance cores that the process may run on.
  int threads = 0;
  /// The most tokens in a language model's sequence; 0 means as many as it was made for. Memory grows with use.
  int64_t context = 0;
  /// The most tokens that a language model reads in one step; 0 lets nybble choose. It never changes a CPU's results.
  int chunk = 0;

  static constexpr int kPerChannel = -1;
};

}  // namespace nybble
