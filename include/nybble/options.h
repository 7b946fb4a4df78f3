#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace nybble {

enum class Precision : uint8_t {
  normal,  ///< An unquantised layer computes in fp32; a quantised one may round its activations to int8.
  high,    ///< Neither activations nor scales are rounded, and no convolution uses Winograd's transforms.
  low,     ///< Also permits fp16 and bf16 wherever a backend is faster with it. A GPU stores fp16, and sums in fp32.
};

enum class MemoryMode : uint8_t {
  normal,
  low,   ///< Never a dequantised copy of a layer, and the smallest arena.
  high,  ///< Dequantised copies where they are faster.
};

enum class TuneMode : uint8_t {
  cached,  ///< Uses what was measured before, and otherwise estimates.
  off,     ///< Uses only estimates.
  quick,   ///< Measures the likeliest kernels at each new size, briefly.
  full,    ///< Measures them all.
};

enum class CacheMode : uint8_t { automatic, read_only, off };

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
  /// "cpu", "opencl", "cuda", "reference", or "auto" for a GPU if there is one and else the CPU.
  std::string backend = "cpu";
  /// Fails instead of moving a step that the backend lacks to another.
  bool no_fallback = false;
  /// "best", or an instruction set that `nybble devices` lists, such as "portable", "avx2" or "neon".
  std::string isa = "best";
  /// 0 uses the physical performance cores that the process may run on.
  int threads = 0;
  /// The most tokens in a language model's sequence; 0 means as many as it was made for. Memory grows with use.
  int64_t context = 0;
  /// The most tokens that a language model reads in one step; 0 lets nybble choose. It never changes a CPU's results.
  int chunk = 0;
  MemoryMode memory = MemoryMode::normal;
  /// The most bytes that the weights and one session may take, as Model::peak_bytes counts them; 0 for no limit.
  int64_t memory_limit = 0;
  TuneMode tune = TuneMode::cached;
  /// The most seconds that a model spends on measuring, in all; 0 lets nybble choose.
  double tune_budget = 0;
  /// Called while kernels are measured, with how many layers are done and how many there are.
  std::function<void(int64_t done, int64_t total)> on_tuning = {};
  /// Unless it is set, automatic; but off for a model that is loaded from memory.
  std::optional<CacheMode> cache = {};
  /// Empty for $NYBBLE_CACHE_DIR, or else $XDG_CACHE_HOME/nybble.
  std::string cache_dir = {};
  /// Which of the backend's devices, as `nybble devices` numbers them. kBestDevice is the first that is not a CPU.
  int device = kBestDevice;
  /// Told of each step that turns out not to run on the device, and why. Any thread that runs the model may call it.
  std::function<void(const std::string& notice)> on_notice = {};
  /// Regular expressions. A layer stays as it is stored if one of them matches any part of its name.
  std::vector<std::string> keep = {};
  /// A LoRA adapter: a PEFT folder or a GGUF file. One that lies beside the weights applies without this.
  std::string lora = {};
  /// Called while weights are packed, which a load from the cache skips, with how many layers are done and their count.
  std::function<void(int64_t done, int64_t total)> on_packing = {};
  /// Holds a language model's keys and values in 8 or 4 bits on the CPU. 0 keeps them as floats.
  int kv_bits = 0;
  /// Where guesses of the next tokens come from, to be checked in one step: "auto" for the text so far and the
  /// model's prediction head, "off", or the name of a smaller model with the same tokenizer. It never changes a CPU's
  /// results.
  std::string draft = "auto";
  /// Data to round the weights against: a text file, a folder of images, or an npz of inputs. It takes minutes, once:
  /// the cache keeps the result. Below 4 bits, a language model otherwise uses its own text, unless this is "none".
  std::string calibrate = {};
  /// Called while a load calibrates, with how much is done and how much there is.
  std::function<void(int64_t done, int64_t total)> on_calibrating = {};

  static constexpr int kPerChannel = -1;
  static constexpr int kBestDevice = -1;
};

}  // namespace nybble
