#include "api/option_table.h"

#include "base/cpu_features.h"
#include "formats/text.h"
#include "quant/weights.h"

namespace nybble {
namespace {

using option_value::bytes, option_value::choice, option_value::count, option_value::count_among, option_value::flag,
    option_value::path, option_value::real, option_value::repeated, option_value::any_text, option_value::document;

constexpr double kLargestReal = std::numeric_limits<double>::max();

std::vector<std::string> isa_names() {
  std::vector<std::string> names = {"best"};
  names.insert(names.end(), kIsaNames.begin(), kIsaNames.end());
  return names;
}

OptionValue<GenerateOptions> token_bias() {
  return {{ValueForm::Kind::repeated, "ID=X", "a token's id and a number, as in 1234=-5"},
          [](GenerateOptions& options, std::string_view text) {
            const size_t sign = text.find('=');
            const std::optional<TokenId> token = parse_number<TokenId>(text.substr(0, sign));
            const std::optional<float> bias = parse_number<float>(text.substr(sign + 1));
            if (sign == std::string_view::npos || !token || !bias) return false;
            options.logit_bias[*token] = *bias;
            return true;
          }};
}

OptionValue<ImageOptions> channel_values(std::vector<double> ImageOptions::* field) {
  return option_value::parsed(field, {.placeholder = "A[,B,C]", .expected = "one number, or three with commas between"},
                              [](std::string_view text) -> std::optional<std::vector<double>> {
                                std::vector<double> values;
                                for (size_t first = 0; first <= text.size();) {
                                  const size_t end = std::min(text.find(',', first), text.size());
                                  const std::optional<double> value =
                                      parse_number<double>(trimmed(text.substr(first, end - first), " +"));
                                  if (!value) return std::nullopt;
                                  values.push_back(*value);
                                  first = end + 1;
                                }
                                return values;
                              });
}

OptionValue<ImageOptions> image_size() {
  return option_value::parsed(
      &ImageOptions::resize, {.placeholder = "WIDTHxHEIGHT", .expected = "a size such as 640x480, or 224 for a square"},
      [](std::string_view text) -> std::optional<ImageSize> {
        const auto width = parse_number<int64_t>(text.substr(0, text.find('x')));
        const auto height = parse_number<int64_t>(text.substr(text.find('x') + 1));
        return width && height && std::min(*width, *height) > 0 ? std::optional(ImageSize{*height, *width})
                                                                : std::nullopt;
      });
}

// Never destroyed, since a daemon thread may outlive the statics.
template <class Part>
const std::vector<Option<Part>>& lasting(std::vector<Option<Part>> rows) {
  return *new std::vector(std::move(rows));
}

}  // namespace

template <>
std::span<const Option<Options>> options_of() {
  static const auto& rows = lasting<Options>({
      {"bits", count_among(&Options::bits, kCodeWidths), "Quantise the weights",
       "`2`, `3`, `4`, `5`, `6` or `8` [quantises](#quantising) the weights at load. Otherwise they stay as stored."},
      {"group", count(&Options::group, kSmallestGroup, "channel", Options::kPerChannel), "Weights for each scale",
       "Weights for each scale, from 16 up. By default 32, or 128 in a large 8-bit layer."},
      {"symmetric", flag(&Options::symmetric), "Store no offsets"},
      {"uniform", flag(&Options::uniform), "Give small and sensitive layers --bits too, instead of more"},
      {"requantize", flag(&Options::requantize), "Apply --bits to weights that are already quantised"},
      {"keep", repeated(&Options::keep, "REGEX"), "Leave the layers whose names match as they are; may be repeated"},
      {"calibrate", path(&Options::calibrate, "PATH|none"),
       "Round against a text file, a folder of images or an npz of inputs",
       "[Calibrates](calibration.md) on this data, once. Below 4 bits, a language model uses its own text unless this "
       "is `none`."},
      {"lora", path(&Options::lora, "PATH"), "Apply a LoRA adapter: a PEFT folder or a GGUF file",
       "Applies a [LoRA adapter](models.md#lora-adapters): a PEFT folder or a GGUF file."},
      {"precision", choice(&Options::precision, {"normal", "high", "low"}),
       "With high, quantised layers do not round their activations",
       "What may be rounded. See [Precision](#precision)."},
      {"backend",
       any_text(&Options::backend, "NAME",
                {"cpu", "auto", "reference", "opencl", "cuda", "metal", "cuda-emulated", "metal-emulated"}),
       "`nybble devices` lists those that are available",
       "`cpu`, the default; [`opencl`, `cuda`, `metal`, `cuda-emulated` and `metal-emulated`](gpu.md); `auto`, for a "
       "GPU "
       "if there is one; `reference`, which is slow and sums in double precision"},
      {"device", count(&Options::device, 0), "Which of the backend's devices; by default its first GPU",
       "A number from `nybble devices`. By default, the backend's first GPU."},
      {"no_fallback", flag(&Options::no_fallback), "Fail instead of moving a step to another backend",
       "Fail instead of moving a step that the backend lacks, such as one in float64, to `cpu` or `reference`"},
      {"isa", any_text(&Options::isa, "NAME", isa_names()), "best, or an instruction set that `nybble devices` lists",
       "`best`, the default; `portable`; on x86-64 `avx2`, `avx-vnni`, `avx512`, `avx512-vnni`; on Arm64 `neon`, "
       "`neon-dotprod`, `neon-i8mm`"},
      {"threads", count(&Options::threads, 1, "auto", 0), "By default, the performance cores that this process may use",
       "By default, the physical performance cores that the process may use. At most 256 run."},
      {"context", count(&Options::context, 1), "The most tokens in a sequence; by default, the model's",
       "The most tokens in a sequence; by default, the model's. The KV cache grows with use."},
      {"chunk", count(&Options::chunk, 1), "The most tokens that are read in one step",
       "The most tokens that are read in one step, also for `run`. It changes speed and memory, but not a CPU's "
       "results."},
      {"kv_bits", count_among(&Options::kv_bits, std::array{8, 4}), "Quantise the KV cache",
       "`8` or `4` [quantises the KV cache](generation-speed.md#a-quantised-kv-cache) on the CPU."},
      {"draft", path(&Options::draft, "auto|off|MODEL"),
       "Guess tokens from the text and the model's head, or with a smaller model",
       "`auto`, the default; `off`; or a smaller model. See [Speculation](generation-speed.md#speculation)."},
      {"memory", choice(&Options::memory, {"normal", "low", "high"}), "Trade memory for speed",
       "See [Memory modes](memory-and-tuning.md#memory-modes)."},
      {"memory_limit", bytes(&Options::memory_limit, /*takes_zero=*/true), "Refuse to take more than this",
       "A size such as `500M` or `2Gi`. A run that would need more is refused."},
      {"tune", choice(&Options::tune, {"cached", "off", "quick", "full"}),
       "With quick or full, choose kernels by measuring them now", "See [Tuning](memory-and-tuning.md#tuning)."},
      {"tune_budget", real(&Options::tune_budget, 1e-3, 1e6, "a number of seconds above 0"),
       "The most seconds to spend on measuring"},
      {"cache", choice(&Options::cache, {"auto", "read-only", "off"}),
       "Whether plans, packed weights and measurements are kept",
       "The [cache](cache.md) keeps plans, packed weights and measurements."},
      {"cache_dir", path(&Options::cache_dir, "DIR"), "Where they are kept",
       "By default `$NYBBLE_CACHE_DIR`, else `$XDG_CACHE_HOME/nybble`, else `~/.cache/nybble`"},
  });
  return rows;
}

template <>
std::span<const Option<GenerateOptions>> options_of() {
  using Part = GenerateOptions;
  static const auto& rows = lasting<Part>({
      {"max_tokens", count(&Part::max_tokens, 0), "By default, up to EOS or the end of the context",
       "The most tokens to generate. It outranks the model's limit.", 'n'},
      {"stop", repeated(&Part::stop, "TEXT"), "End just before this text; may be repeated"},
      {"ignore_eos", flag(&Part::ignore_eos), "Go on past end tokens, and the model's stop strings"},
      {"repetition_penalty",
       real(&Part::repetition_penalty, std::numeric_limits<double>::min(), kLargestReal, "a number above 0"),
       "Above 1, makes the tokens of the prompt and of the text so far less likely"},
      {"presence_penalty", real(&Part::presence_penalty, -2, 2, "a number from -2 to 2"),
       "Taken from the logit of each token that the answer has"},
      {"frequency_penalty", real(&Part::frequency_penalty, -2, 2, "a number from -2 to 2"),
       "The same, for each time that it has it"},
      {"logit_bias", token_bias(), "Add from -100 to 100 to a token's logit; may be repeated"},
      {"temperature", real(&Part::temperature, 0, kLargestReal, "a number from 0 up"),
       "0 always takes the likeliest token"},
      {"top_k", count(&Part::top_k, 0), "Keep the N likeliest tokens; 0 keeps all"},
      {"top_p", real(&Part::top_p, 0, 1, "a number from 0 to 1"),
       "Keep the fewest likeliest tokens whose probabilities add up to X"},
      {"min_p", real(&Part::min_p, 0, 1, "a number from 0 to 1"),
       "Keep the tokens at least X times as likely as the likeliest"},
      {"seed", count(&Part::seed, 0), "Repeat a sample, at any --threads and --chunk"},
      {"logprobs", count(&Part::logprobs, 0), "Give each token's log-probability, with the N likeliest, up to 20"},
      {"json_schema", document(&Part::json_schema), "The answer matches this JSON Schema",
       "The answer matches this [JSON Schema](structured-answers.md#json-schema)."},
      {"regex", any_text(&Part::regex, "TEXT"), "The answer matches this regular expression",
       "The answer matches this [regular expression](structured-answers.md#regular-expressions)."},
      {"reasoning_budget", count(&Part::reasoning_budget, 0), "Close a chat's reasoning after N tokens"},
      {"beams", count(&Part::beams, 1), "Search for the likeliest text with N beams, up to 32"},
  });
  return rows;
}

// The command reads the first from a file.
template <>
std::span<const Option<TemplateOptions>> options_of() {
  static const auto& rows = lasting<TemplateOptions>({
      {"tools", any_text(&TemplateOptions::tools, "JSON"), "A list of tool descriptions, for the template"},
      {"template_vars", any_text(&TemplateOptions::variables, "JSON"), "Variables for the template"},
      {"tool_choice", any_text(&TemplateOptions::tool_choice, "CHOICE"), "auto, none, required, or a tool's name"},
      {"allowed_tools", repeated(&TemplateOptions::allowed_tools, "NAME"), "Only these tools may be called"},
      {"parallel_tool_calls", flag(&TemplateOptions::parallel_tool_calls), "Whether an answer may hold several calls"},
      {"continue_final_message", flag(&TemplateOptions::continue_final_message),
       "Go on from the assistant's last message"},
      {"image_tokens", count(&TemplateOptions::image_tokens, 1),
       "Shrink an image that would take more tokens; 4096 by default"},
  });
  return rows;
}

template <>
std::span<const Option<EmbedOptions>> options_of() {
  static const auto& rows = lasting<EmbedOptions>({
      {"pooling",
       choice(&EmbedOptions::pooling, {"cls", "max", "mean", "mean-sqrt-len", "weighted-mean", "last-token"}),
       "Instead of the model's own"},
      {"normalize", flag(&EmbedOptions::normalize), "Whether each vector is scaled to length 1"},
      {"prompt_name", any_text(&EmbedOptions::prompt_name, "NAME"),
       "Put this one of the model's prompts in front of each text"},
  });
  return rows;
}

template <>
std::span<const Option<ClassifyOptions>> options_of() {
  using Part = ClassifyOptions;
  static const auto& rows = lasting<Part>({
      {"top", count(&Part::top, 0),
       "How many labels to give, or 0 for all; by default all for a text, and 5 for an image"},
      {"label", repeated(&Part::labels, "NAME"),
       "The next class's name, or for CLIP, SigLIP and entailment a label to choose; may be repeated"},
      {"hypothesis", any_text(&Part::hypothesis, "TEXT"),
       "The sentence that those three put a label in, with {} for it"},
      {"aggregation", choice(&Part::aggregation, {"first", "simple"}),
       "Entities are whole words, by their first tokens, or runs of tokens"},
  });
  return rows;
}

template <>
std::span<const Option<ImageOptions>> options_of() {
  using Part = ImageOptions;
  static const auto& rows = lasting<Part>({
      {"mean", channel_values(&Part::mean), "Subtracted from pixels in 0..1"},
      {"std", channel_values(&Part::deviation), "Then divides them"},
      {"channel_order", choice(&Part::channel_order, {"rgb", "bgr"}), "The order that the model expects"},
      {"resize", image_size(), "The size to give an image, for an input whose size is open"},
      {"fit", choice(&Part::fit, {"stretch", "crop", "letterbox"}),
       "How an image of other proportions fills the input"},
      {"padding", count(&Part::padding, 0), "The grey of a letterbox's bars, up to 255; 114 by default"},
      {"antialias", flag(&Part::antialias),
       "Whether shrinking averages all pixels, as Pillow does, or blends four, as OpenCV does"},
  });
  return rows;
}

template <>
std::span<const Option<TranscribeOptions>> options_of() {
  using Part = TranscribeOptions;
  static const auto& rows = lasting<Part>({
      {"language", any_text(&Part::language, "CODE"), "Such as de; by default it is told from the first speech"},
      {"translate", flag(&Part::translate), "Write it in English"},
      {"no_timestamps", flag(&Part::no_timestamps),
       "Take each 30 seconds as one segment; a word at its edge may be lost"},
      {"initial_prompt", any_text(&Part::initial_prompt, "TEXT"),
       "What might have been said before, to hint at names and spelling"},
  });
  return rows;
}

template <>
std::span<const Option<Calibration>> options_of() {
  static const auto& rows = lasting<Calibration>({
      {"size", bytes(&Calibration::size, /*takes_zero=*/false),
       "Choose each layer's format so that the weights fit in this"},
  });
  return rows;
}

template <>
std::span<const Option<ServerOptions>> options_of() {
  using Part = ServerOptions;
  static const auto& rows = lasting<Part>({
      {"host", any_text(&Part::host, "ADDRESS"), "Where to listen; 127.0.0.1 by default, and 0.0.0.0 for everywhere"},
      {"port", count(&Part::port, 0), "8080 by default; 0 takes any that is free"},
      {"api_key", any_text(&Part::api_key, "KEY"), "What clients must send; by default $NYBBLE_API_KEY, or none"},
      {"allow_unauthenticated", flag(&Part::allow_unauthenticated), "Listen beyond loopback without a key"},
      {"allow_host", repeated(&Part::allow_host, "NAME"),
       "A name by which it may be reached without a key; may be repeated"},
      {"parallel", count(&Part::parallel, 1),
       "The most answers that a model generates at once; 16 by default, up to 32"},
      {"queue", count(&Part::queue, 0), "How many more may wait; 256 by default"},
      {"timeout", real(&Part::timeout, 1e-3, 1e6, "a number of seconds above 0"),
       "The seconds for which a client may be idle or stall; 30 by default"},
      {"log_requests", flag(&Part::log_requests), "Log each request's method, route and status"},
  });
  return rows;
}

}  // namespace nybble
