#include "measure/samples.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <random>

#include "base/elements.h"
#include "base/error.h"
#include "base/function_ref.h"
#include "base/output_guard.h"
#include "base/shape.h"
#include "formats/sniff.h"
#include "formats/text.h"
#include "runtime/decoder.h"
#include "tasks/inputs.h"
#include "tasks/text_lines.h"

namespace nybble {
namespace {

using SampleReader = FunctionRef<Blob(const std::filesystem::path&)>;

// From half of each side up, and mirrored every other time.
Image random_crop(const Image& image, std::mt19937& random) {
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % static_cast<uint64_t>(limit)); };
  const int64_t percent = 45 + below(51);
  Image crop = Image::blank(divide_up(image.width * percent, 100), divide_up(image.height * percent, 100));
  const int64_t left = below(image.width - crop.width + 1);
  const int64_t top = below(image.height - crop.height + 1);
  const bool is_mirrored = below(2) == 1;
  for (int64_t y = 0; y < crop.height; ++y) {
    for (int64_t x = 0; x < crop.width; ++x)
      std::copy_n(image.pixel(left + x, top + y), Image::kChannels,
                  crop.pixel(is_mirrored ? crop.width - 1 - x : x, y));
  }
  return crop;
}

// For a model whose batch has a fixed size, copies fill it.
Tensor filling_batch(const Tensor& image, const TensorInfo& input) {
  if (image.shape().size() != 4 || input.shape[0] <= 1) return image;
  Shape shape = image.shape();
  shape[0] = input.shape[0];
  Tensor batch = Tensor::zeros(image.dtype(), shape);
  for (int64_t copy = 0; copy < shape[0]; ++copy)
    std::copy_n(image.data(), image.byte_size(), batch.mutable_data() + copy * image.byte_size());
  return batch;
}

SampleSet image_samples(const std::string& path, const std::vector<std::string>& files, SampleReader read,
                        const SampleTarget& target, const SampleLimits& limits) {
  if (target.decoder || target.inputs.size() != 1) {
    fail("{}: the model cannot be run on images alone. Give {}.", path,
         target.decoder ? "a text file" : "a text file if it reads text, or else an npz of its inputs");
  }
  const TensorInfo& input = target.inputs.front();
  const ImagePreparer preparer =
      in_context(path, [&] { return ImagePreparer(input, image_settings_for(target.source, target.images)); });
  const std::vector<std::string> taken = spread(files, limits.items);
  const int64_t views = limits.adds_crops ? std::min<int64_t>(limits.items / std::ssize(taken), 16) : 1;
  std::mt19937 random(0);  // NOLINT(cert-msc32-c, cert-msc51-cpp): the same data must give the same model.
  SampleSet set;
  for (const std::string& file : taken) {
    const Image image = read_image(read(file));
    for (int64_t view = 0; view < views; ++view) {
      const Tensor pixels = in_context(
          file, [&] { return preparer.prepare(view == 0 ? image : random_crop(image, random)).input.tensor; });
      set.samples.push_back({{input.name, filling_batch(pixels, input)}});
    }
  }
  return set;
}

// An array of many samples, along its first axis. It may also hold only one value, which every sample gets.
class SampleArray {
 public:
  SampleArray(NamedTensor array, const TensorInfo& input) : array_(std::move(array)), shape_(array_.tensor.shape()) {
    if (shape_.size() == input.shape.size() + 1) {
      count_ = shape_.front();
      shape_.erase(shape_.begin());
    } else if (!shape_.empty() && shape_.size() == input.shape.size() && shape_[0] > 0) {
      const int64_t batch = input.shape[0] > 0 ? input.shape[0] : 1;
      if (shape_[0] % batch == 0) count_ = std::exchange(shape_[0], batch) / batch;
    }
    const Tensor& tensor = array_.tensor;
    if (tensor.size() == 0) fail("its array for '{}' is empty. Save some samples in it.", input.name);
    for (int64_t i = 0; i < tensor.size() && is_float(tensor.dtype()); ++i) {
      if (std::isnan(load_double(tensor.dtype(), tensor.data(), i)))
        fail("its array for '{}' has a NaN, at element {}. Leave that sample out.", input.name, i);
    }
  }

  int64_t count() const { return count_; }
  const std::string& name() const { return array_.name; }

  NamedTensor at(int64_t index) const {
    const Tensor& all = array_.tensor;
    const std::byte* const start = all.data() + index % count_ * (all.byte_size() / count_);
    return {array_.name, Tensor::borrow(all.dtype(), shape_, static_cast<const void*>(start)).to(all.dtype())};
  }

 private:
  NamedTensor array_;
  Shape shape_;
  int64_t count_ = 1;
};

void add_array_samples(const Blob& file, const SampleTarget& target, int64_t most, SampleSet& set) {
  const std::vector<TensorInfo> inputs =
      target.decoder ? std::vector<TensorInfo>{{std::string(kTokenInput), DType::int64, {-1, -1}}} : target.inputs;
  std::vector<NamedTensor> given = load_inputs_from(file, inputs);
  in_context(file.name, [&] {
    std::vector<SampleArray> arrays;
    int64_t count = 1;
    for (const TensorInfo& input : inputs) {
      const auto array = std::ranges::find(given, input.name, &NamedTensor::name);
      if (array == given.end()) fail("it has no array for the input '{}'. Save one for each input.", input.name);
      count = std::max(count, arrays.emplace_back(*array, input).count());
    }
    for (const SampleArray& array : arrays) {
      if (array.count() != count && array.count() != 1)
        fail("it has {} samples of '{}', but {} of another input. Save as many of each.", array.count(), array.name(),
             count);
    }
    const int64_t taken = std::min(count, most);
    for (int64_t index = 0; index < taken; ++index) {
      Sample& sample = set.samples.emplace_back();
      for (const SampleArray& array : arrays) sample.push_back(array.at(index * count / taken));
    }
  });
}

SampleSet array_samples(const std::vector<std::string>& files, SampleReader read, const SampleTarget& target,
                        const SampleLimits& limits) {
  // Arrays are often of small inputs, which need more samples than images do.
  const int64_t most = limits.adds_crops ? 16 * limits.items : limits.items;
  const std::vector<std::string> taken = spread(files, most);
  SampleSet set;
  for (const std::string& file : taken) add_array_samples(read(file), target, most / std::ssize(taken), set);
  if (!target.decoder) return set;

  SampleSet sequences = {.tokens = 0};
  in_context(files.front(), [&] {
    for (const Sample& sample : set.samples) {
      const Tensor& ids = sample.front().tensor;
      if (ids.shape().size() != 2 || ids.shape()[0] != 1)
        fail("its token ids are not of the shape [sequences, length]. Save them so.");
      for (const int64_t id : ids.values<int64_t>()) runtime::check_token(*target.decoder, id);
      std::vector<int32_t> tokens = tokens_of(sample);
      tokens.resize(std::min<size_t>(tokens.size(), limits.window));
      if (sequences.tokens < limits.tokens) sequences.samples.push_back(sample_of(tokens));
      sequences.tokens = sequences.tokens.value_or(0) + std::ssize(tokens);
    }
  });
  return sequences;
}

// In order, from every level, without hidden ones.
std::vector<std::string> files_ending_in(const std::string& folder,
                                         std::initializer_list<std::string_view> extensions) {
  std::vector<std::string> files;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::filesystem::path& path = entry->path();
    if (path.filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (std::ranges::count(extensions, lower_case(path.extension().string())) > 0) {
      OutputGuard::check(path);
      files.push_back(path);
    }
  }
  if (error) fail("{}: cannot list it: {}. Check its permissions.", folder, error.message());
  std::ranges::sort(files);
  return files;
}

SampleSet folder_samples(const std::string& folder, const SampleTarget& target, const SampleLimits& limits) {
  const auto read = [](const std::filesystem::path& file) { return map_file(file); };
  if (const auto images = files_ending_in(folder, {".jpg", ".jpeg", ".png"}); !images.empty())
    return image_samples(folder, images, read, target, limits);
  if (const auto arrays = files_ending_in(folder, {".npy", ".npz"}); !arrays.empty())
    return array_samples(arrays, read, target, limits);
  fail("{}: the folder holds no JPEG, PNG, npy or npz files. Name one that does, or a text file.", folder);
}

}  // namespace

Sample renamed_for(const std::vector<TensorInfo>& inputs, Sample sample) {
  if (sample.size() == 1 && inputs.size() == 1) sample.front().name = inputs.front().name;
  return sample;
}

SampleSet read_samples(const std::string& path, const SampleTarget& target, const SampleLimits& limits) {
  std::error_code left_to_map_file;
  if (std::filesystem::is_directory(path, left_to_map_file)) return folder_samples(path, target, limits);
  const Blob file = map_file(path);
  if (file.bytes.empty()) fail("{}: the file is empty. Give data that is like what the model will see.", path);
  // It may be a pipe.
  const auto already_read = [&](const std::filesystem::path&) -> const Blob& { return file; };
  switch (const FileKind kind = sniff(file)) {
    case FileKind::jpeg:
    case FileKind::png:
    case FileKind::other_image: return image_samples(path, {path}, already_read, target, limits);
    case FileKind::npy:
    case FileKind::zip: return array_samples({path}, already_read, target, limits);
    case FileKind::gguf:
    case FileKind::gzip:
    case FileKind::hdf5:
    case FileKind::pytorch:
    case FileKind::safetensors: fail("{}: this is {}. Give a text, images, or an npz of inputs.", path, describe(kind));
    default: break;
  }
  const std::string text = read_text(file);
  return in_context(path, [&] { return samples_from_text(text, target, limits); });
}

}  // namespace nybble
