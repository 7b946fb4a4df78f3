#include "tasks/inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>
#include <variant>

#include "base/elements.h"
#include "base/error.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "formats/onnx.h"
#include "formats/sniff.h"
#include "formats/text.h"

namespace nybble {
namespace {

using Inputs = std::vector<TensorInfo>;

// One array or image on its way to an input.
struct GivenValue {
  std::string origin;                // The file, and the member of an npz.
  std::optional<std::string> input;  // Absent if it goes by its position.
  std::variant<Tensor, Image> content;
};

template <class Named>
std::string names_of(const std::vector<Named>& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const Named& item : items) names.push_back(fmt::format("'{}'", printable(item.name)));
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", "));
}

bool has_input(const Inputs& inputs, std::string_view name) {
  return std::ranges::count(inputs, name, &TensorInfo::name) != 0;
}

[[noreturn]] void refuse_name(std::string_view origin, std::string_view name, const Inputs& inputs) {
  fail("{}: the model has no input '{}'. Its inputs are: {}. Pass each as NAME=FILE.", origin, printable(name),
       names_of(inputs));
}

bool file_exists(const std::string& path) {
  std::error_code absent;
  return std::filesystem::exists(path, absent);
}

struct Argument {
  std::optional<std::string> name;
  std::string path;
};

// Both a name and a path may hold '=', so the model's inputs and the files that exist decide where to split.
Argument split_argument(const std::string& text, const Inputs& inputs) {
  std::vector<Argument> splits;
  for (size_t at = text.find('='); at != std::string::npos; at = text.find('=', at + 1)) {
    splits.push_back({text.substr(0, at), text.substr(at + 1)});
  }
  for (const Argument& split : splits) {
    if (has_input(inputs, *split.name) && file_exists(split.path)) return split;
  }
  if (file_exists(text)) return {.path = text};
  for (const Argument& split : splits) {
    if (!has_input(inputs, *split.name)) continue;
    if (split.path.empty()) fail("{}: no file follows the '='. Write NAME=FILE.", text);
    return split;
  }
  for (const Argument& split : splits) {
    if (file_exists(split.path)) refuse_name(split.path, *split.name, inputs);
  }
  return {.path = text};
}

// np.savez calls its positional arguments arr_0, arr_1 and so on.
bool is_positional(std::string_view member) { return member.starts_with("arr_") && parse_unsigned(member.substr(4)); }

std::vector<GivenValue> read_archive(const Blob& file, const std::optional<std::string>& name, const Inputs& inputs) {
  const std::vector<NamedTensor> members = read_npz(file);
  if (members.empty()) fail("{}: it holds no arrays. Save it again with some.", file.name);
  const auto origin = [&](const NamedTensor& member) {
    return fmt::format("{}: '{}'", file.name, printable(member.name));
  };
  if (name) {
    const auto member = members.size() == 1 ? members.begin() : std::ranges::find(members, *name, &NamedTensor::name);
    if (member == members.end()) {
      fail("{}: it holds {}, but no '{}'. Save that array alone, or under the input's name.", file.name,
           names_of(members), printable(*name));
    }
    return {{origin(*member), name, member->tensor}};
  }
  const bool has_no_choice = members.size() == 1 && std::ranges::count(inputs, false, &TensorInfo::optional) == 1;
  std::vector<GivenValue> values;
  for (const NamedTensor& member : members) {
    const bool is_named = has_input(inputs, member.name);
    if (!is_named && !has_no_choice && !is_positional(member.name)) refuse_name(file.name, member.name, inputs);
    values.push_back({origin(member), is_named ? std::optional(member.name) : std::nullopt, member.tensor});
  }
  return values;
}

std::vector<GivenValue> read_values(const Blob& file, const std::optional<std::string>& name, const Inputs& inputs) {
  switch (const FileKind kind = sniff(file)) {
    case FileKind::npy: return {{file.name, name, read_npy(file)}};
    case FileKind::zip: return read_archive(file, name, inputs);
    case FileKind::jpeg:
    case FileKind::png:
    case FileKind::webp:
    case FileKind::other_image: return {{file.name, name, read_image(file)}};
    case FileKind::onnx_tensor: {
      const auto [own_name, tensor] = onnx::read_tensor(file);
      return {{file.name, !name && has_input(inputs, own_name) ? own_name : name, tensor}};
    }
    default:
      fail("{}: this is {}. Pass an .npy or .npz file, an ONNX tensor, or a JPEG, PNG or WebP.", file.name,
           describe(kind));
  }
}

// For each input, its value or null.
std::vector<const GivenValue*> assign(const std::vector<GivenValue>& values, const Inputs& inputs) {
  std::vector<const GivenValue*> assigned(inputs.size());
  for (const GivenValue& value : values) {
    if (!value.input) continue;
    const GivenValue*& place = assigned[std::ranges::find(inputs, *value.input, &TensorInfo::name) - inputs.begin()];
    if (place != nullptr) {
      fail("input '{}' is given twice, by {} and by {}. Give each of these once: {}.", printable(*value.input),
           place->origin, value.origin, names_of(inputs));
    }
    place = &value;
  }
  std::vector<size_t> vacant;
  for (const bool optional : {false, true}) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (assigned[i] == nullptr && inputs[i].optional == optional) vacant.push_back(i);
    }
  }
  size_t used = 0;
  for (const GivenValue& value : values) {
    if (value.input) continue;
    if (used == vacant.size()) {
      fail("{}: no input is left for it. The model's inputs are: {}. Pass one file for each.", value.origin,
           names_of(inputs));
    }
    assigned[vacant[used++]] = &value;
  }
  return assigned;
}

// A float may be rounded to a narrower float, but not to infinity. Every other value must stay as it is.
bool survives(const Tensor& source, const Tensor& result, int64_t index) {
  const double before = load_double(source.dtype(), source.data(), index);
  const double after = load_double(result.dtype(), result.data(), index);
  if (is_float(source.dtype()) && is_float(result.dtype())) return std::isinf(after) == std::isinf(before);
  if (before != after) return false;
  // Beyond 2^53, equal doubles can stand for different integers.
  return source.dtype() == DType::uint64 || result.dtype() == DType::uint64 ||
         load_integer(source.dtype(), source.data(), index) == load_integer(result.dtype(), result.data(), index);
}

Tensor cast_for(const Tensor& source, const TensorInfo& input) {
  if (source.dtype() == input.dtype) return is_aligned(source) ? source : source.to(input.dtype);
  Tensor result = source.to(input.dtype);
  for (int64_t i = 0; i < source.size(); ++i) {
    if (survives(source, result, i)) continue;
    fail("input '{0}' is {1}, which cannot hold element {2} of this {3} array, {4}. Check the file, or save it as {1}.",
         printable(input.name), name_of(input.dtype), i, name_of(source.dtype()),
         load_double(source.dtype(), source.data(), i));
  }
  return result;
}

Tensor tensor_for(const GivenValue& value, const TensorInfo& input, const ImageSettings& image_settings) {
  if (const Image* image = std::get_if<Image>(&value.content))
    return ImagePreparer(input, image_settings).prepare(*image).input.tensor;
  return cast_for(std::get<Tensor>(value.content), input);
}

std::vector<NamedTensor> tensors_for(const std::vector<GivenValue>& values, const Inputs& inputs,
                                     const ImageSettings& image_settings) {
  const std::vector<const GivenValue*> assigned = assign(values, inputs);
  std::vector<NamedTensor> tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (assigned[i] == nullptr) continue;
    tensors.push_back({inputs[i].name, in_context(assigned[i]->origin, [&] {
                         return tensor_for(*assigned[i], inputs[i], image_settings);
                       })});
  }
  return tensors;
}

}  // namespace

std::vector<NamedTensor> load_inputs(const std::vector<std::string>& arguments, const std::vector<TensorInfo>& inputs,
                                     const ImageSettings& image_settings) {
  std::vector<GivenValue> values;
  for (const std::string& argument : arguments) {
    const auto [name, path] = split_argument(argument, inputs);
    for (GivenValue& value : read_values(map_file(path), name, inputs)) values.push_back(std::move(value));
  }
  return tensors_for(values, inputs, image_settings);
}

std::vector<NamedTensor> load_inputs_from(const Blob& file, const std::vector<TensorInfo>& inputs) {
  return tensors_for(read_values(file, std::nullopt, inputs), inputs, {});
}

}  // namespace nybble
