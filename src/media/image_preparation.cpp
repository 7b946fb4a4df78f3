#include "media/image_preparation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <string_view>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "base/thread_pool.h"
#include "formats/companion_files.h"
#include "formats/text.h"
#include "media/frame.h"

namespace nybble {
namespace {

constexpr int64_t kNotFixed = -1;
constexpr int kLetterboxGrey = 114;

bool is_channel_count(int64_t size) { return size == 1 || size == 3; }

[[noreturn]] void refuse_input(const TensorInfo& input, std::string_view cause) {
  fail("input '{}' is {} {}, which cannot take an image: {}. Pass an .npy array instead.", printable(input.name),
       name_of(input.dtype), shape_text(input.shape), cause);
}

// An edge that the input leaves open follows the image's proportions.
ImageSize size_for(ImageSize image, ImageSize wanted) {
  const auto scaled = [](int64_t edge, int64_t to, int64_t from) {
    return std::max<int64_t>(
        std::llround(static_cast<double>(edge) * static_cast<double>(to) / static_cast<double>(from)), 1);
  };
  if (wanted.height == kNotFixed && wanted.width == kNotFixed) return {image.height, image.width};
  if (wanted.height == kNotFixed) wanted.height = scaled(image.height, wanted.width, image.width);
  if (wanted.width == kNotFixed) wanted.width = scaled(image.width, wanted.height, image.height);
  return wanted;
}

// Nearly all the models of those libraries were trained on normalised pixels.
void refuse_missing_settings(const FileOpener& open_config) {
  const std::optional<Json> config = find_json(open_config, "config.json");
  if (!config || !(config->find("model_type") || config->find("architectures") || config->find("architecture"))) return;
  fail(
      "the model has no preprocessor_config.json, which says how to resize and normalise an image for it. Put that "
      "file beside its config.json, or give --mean and --std.");
}

// ITU-R 601 luma in 16-bit fixed point, as Pillow's convert("L") gives, in all three channels.
Image in_grey(Image image) {
  for (size_t at = 0; at < image.pixels.size(); at += Image::kChannels) {
    uint8_t* const rgb = &image.pixels[at];
    std::fill_n(rgb, Image::kChannels, (rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16);
  }
  return image;
}

void check_override(const std::vector<double>& values, std::string_view what, const TensorInfo& input,
                    int64_t channels) {
  if (values.empty()) return;
  if (!is_float(input.dtype)) {
    fail("input '{}' is {}, so it takes the pixels as they are. Give no {}.", printable(input.name),
         name_of(input.dtype), what);
  }
  if (std::ssize(values) > channels)
    fail("the {} has {} values, but input '{}' is grey. Give one value.", what, values.size(), printable(input.name));
}

Rectangle window_of(const Fitting& fitting) {
  const Rectangle& visible = fitting.visible;
  return {visible.top - fitting.top, visible.left - fitting.left, visible.height, visible.width};
}

}  // namespace

LevelTable level_table(double rescale, double mean, double deviation) {
  LevelTable levels;
  for (size_t level = 0; level < levels.size(); ++level) {
    levels[level] = (static_cast<float>(static_cast<double>(level) * rescale) - static_cast<float>(mean)) /
                    static_cast<float>(deviation);
  }
  return levels;
}

// The input's floats, in either layout.
class ImagePreparer::Canvas {
 public:
  Canvas(const Layout& layout, ImageSize size) : layout_(layout), size_(size) {
    Shape shape = {size.height, size.width};
    shape.insert(layout.channels_last ? shape.end() : shape.begin(), layout.channels);
    if (layout.has_batch) shape.insert(shape.begin(), 1);
    // The heap hands the last frame's block out again, where `allocate` would map fresh pages for each.
    const std::shared_ptr<float[]> memory(new float[element_count(shape)]);
    tensor_ = Tensor::borrow(DType::float32, shape, static_cast<void*>(memory.get()), memory);
    values_ = tensor_.mutable_values<float>().data();
  }

  const Tensor& tensor() const { return tensor_; }

  // Sets a run of one channel's pixels to value_at(0) and so on.
  template <class ValueAt>
  void write(int64_t channel, int64_t y, int64_t x, int64_t count, const ValueAt& value_at) const {
    const int64_t pixel = y * size_.width + x;
    if (layout_.channels_last && layout_.channels > 1) {
      for (int64_t i = 0; i < count; ++i) values_[(pixel + i) * Image::kChannels + channel] = value_at(i);
      return;
    }
    float* __restrict const run = values_ + channel * size_.height * size_.width + pixel;
    for (int64_t i = 0; i < count; ++i) run[i] = value_at(i);
  }

  void pad(int64_t channel, const Rectangle& visible, float value) const {
    const auto fill = [&](int64_t y, int64_t x, int64_t end) {
      write(channel, y, x, end - x, [value](int64_t) { return value; });
    };
    for (int64_t y = 0; y < size_.height; ++y) {
      const bool has_image = y >= visible.top && y < visible.top + visible.height;
      fill(y, 0, has_image ? visible.left : size_.width);
      if (has_image) fill(y, visible.left + visible.width, size_.width);
    }
  }

 private:
  const Layout& layout_;
  ImageSize size_;
  Tensor tensor_;
  float* values_;
};

ImagePreparer::Layout ImagePreparer::layout_of(const TensorInfo& input) {
  const Shape& shape = input.shape;
  if (shape.size() != 3 && shape.size() != 4) refuse_input(input, "that takes 3 or 4 dimensions");
  const bool has_batch = shape.size() == 4;
  const size_t first = has_batch ? 1 : 0;
  const size_t last = first + 2;
  const auto is_named_channels = [&](size_t axis) {
    return axis < input.dimension_names.size() && contains(lower_case(input.dimension_names[axis]), "channel");
  };
  const ImageSize leading = {shape[first], shape[first + 1]};
  const ImageSize trailing = {shape[first + 1], shape[last]};

  if (is_channel_count(shape[first])) return {has_batch, false, shape[first], trailing};
  if (is_channel_count(shape[last])) return {has_batch, true, shape[last], leading};
  if (shape[last] == kNotFixed && is_named_channels(last)) return {has_batch, true, 3, leading};
  if (shape[first] != kNotFixed) refuse_input(input, "that takes 1 or 3 channels, first or last");
  // Such as [batch, 28, 28].
  const bool is_grey_batch = !has_batch && !is_named_channels(first) && shape[last] != kNotFixed;
  return {has_batch, false, is_grey_batch ? 1 : 3, trailing};
}

ImagePreparer::ImagePreparer(TensorInfo input, const ImageSettings& settings)
    : input_(std::move(input)), options_(settings.options), layout_(layout_of(input_)) {
  if (input_.dtype == DType::boolean || input_.dtype == DType::int8) refuse_input(input_, "pixels run from 0 to 255");
  check_image_options(options_);
  check_override(options_.mean, "mean", input_, layout_.channels);
  check_override(options_.deviation, "deviation", input_, layout_.channels);
  if (settings.open_config) {
    recipe_ = load_image_recipe(settings.open_config, settings.tolerates_unknown);
    if (!recipe_ && is_float(input_.dtype) && options_.mean.empty() && options_.deviation.empty() &&
        !settings.tolerates_unknown)
      refuse_missing_settings(settings.open_config);
  }
  for (int index = 0; index < layout_.channels; ++index) channels_.push_back(channel_at(index));
}

ImagePreparer::Channel ImagePreparer::channel_at(int index) const {
  const ImageRecipe recipe = recipe_.value_or(ImageRecipe());
  const bool blue_first = options_.channel_order ? options_.channel_order == ChannelOrder::bgr : recipe.blue_first;
  const int colour = blue_first ? Image::kChannels - 1 - index : index;
  if (!is_float(input_.dtype)) return {colour, level_table(1, 0, 1)};
  const auto statistic = [&](const std::vector<double>& given, const std::vector<double>& configured) {
    if (!given.empty()) return given[given.size() == 1 ? 0 : index] * (255 * recipe.rescale);
    if (layout_.channels == 1 && std::ranges::adjacent_find(configured, std::not_equal_to()) != configured.end()) {
      fail("{} normalises three colours, but the input is grey. Give --mean and --std one value each.",
           recipe.file_name);
    }
    return configured[configured.size() == 1 ? 0 : colour];
  };
  return {colour, level_table(recipe.rescale, statistic(options_.mean, recipe.mean),
                              statistic(options_.deviation, recipe.deviation))};
}

Fitting ImagePreparer::fit(ImageSize image) const {
  Fitting fitting =
      recipe_ ? fitting_for(image, *recipe_) : fitting_for(image, size_for(image, layout_.size), Fit::stretch);
  if (options_.resize || options_.fit)
    fitting = fitting_for(image, options_.resize.value_or(fitting.size), options_.fit.value_or(Fit::stretch));
  const auto [height, width] = fitting.size;
  const auto fits = [](int64_t wanted, int64_t edge) { return wanted == kNotFixed || wanted == edge; };
  if (!fits(layout_.size.height, height) || !fits(layout_.size.width, width)) {
    fail("{} makes the image {} high and {} wide, but input '{}' is {}. {}",
         options_.resize ? "--resize" : recipe_.value().file_name, height, width, printable(input_.name),
         shape_text(input_.shape),
         options_.resize ? "Leave it out." : "Correct the size in that file, or pass an .npy array.");
  }
  check_image_size(width, height);
  return fitting;
}

void ImagePreparer::draw_averaged(const Frame& frame, const Fitting& fitting, const Canvas& canvas, int threads) const {
  Image converted;
  if (frame.format != PixelFormat::rgb || layout_.channels == 1) converted = Image::copy_of(frame);
  if (layout_.channels == 1) converted = in_grey(std::move(converted));
  const Image resized =
      resize_window(converted.pixels.empty() ? frame : completed(converted.frame()), fitting.resized,
                    recipe_ ? recipe_->resampling : Resampling::bilinear, window_of(fitting), threads);
  for (int64_t y = 0; y < resized.height; ++y) {
    for (int64_t index = 0; index < layout_.channels; ++index) {
      const Channel& channel = channels_[index];
      const uint8_t* const levels = resized.pixel(0, y) + channel.colour;
      canvas.write(index, fitting.visible.top + y, fitting.visible.left, resized.width,
                   [&](int64_t x) { return channel.levels[levels[x * Image::kChannels]]; });
    }
  }
}

void ImagePreparer::draw_sampled(const Frame& frame, const Fitting& fitting, const Canvas& canvas, int threads) const {
  constexpr int64_t kPixelsInTask = 8192;
  const Rectangle window = window_of(fitting);
  const int64_t band = divide_up(kPixelsInTask, window.width);
  const float rounding = is_float(input_.dtype) ? 0 : 0.5f;  // The conversion to integers truncates.
  std::vector<std::optional<FrameSampler>> samplers(threads);
  parallel_for(threads, divide_up(window.height, band), [&](int64_t task, int slot) {
    FrameSampler& sampler = samplers[slot] ? *samplers[slot] : samplers[slot].emplace(frame, fitting.resized, window);
    for (int64_t y = task * band; y < std::min(window.height, (task + 1) * band); ++y) {
      const FrameSampler::Colours colours = sampler.row(y);
      const auto luma = [&](int64_t x) {
        return 0.299f * colours[0][x] + 0.587f * colours[1][x] + 0.114f * colours[2][x];
      };
      for (int64_t index = 0; index < layout_.channels; ++index) {
        const LevelTable& levels = channels_[index].levels;
        const auto draw = [&, gain = (levels.back() - levels.front()) / 255,
                           black = levels.front() + rounding](const auto& level_at) {
          canvas.write(index, fitting.visible.top + y, fitting.visible.left, window.width,
                       [=](int64_t x) { return level_at(x) * gain + black; });
        };
        layout_.channels == 1 ? draw(luma)
                              : draw([own = colours[channels_[index].colour].data()](int64_t x) { return own[x]; });
      }
    }
  });
}

PreparedImage ImagePreparer::prepare(const Frame& frame, bool antialiases, int threads) const {
  const Frame whole = completed(frame);
  const Fitting fitting = fit({frame.height, frame.width});
  const Canvas canvas(layout_, fitting.size);
  if (fitting.visible.height < fitting.size.height || fitting.visible.width < fitting.size.width) {
    const int grey = options_.fit == Fit::letterbox ? options_.padding.value_or(kLetterboxGrey) : 0;
    parallel_for(threads, layout_.channels,
                 [&](int64_t index, int) { canvas.pad(index, fitting.visible, channels_[index].levels[grey]); });
  }
  options_.antialias.value_or(antialiases) ? draw_averaged(whole, fitting, canvas, threads)
                                           : draw_sampled(whole, fitting, canvas, threads);
  const auto ratio = [](int64_t to, int64_t from) { return static_cast<double>(to) / static_cast<double>(from); };
  return {{input_.name, input_.dtype == DType::float32 ? canvas.tensor() : canvas.tensor().to(input_.dtype)},
          {static_cast<double>(fitting.left), static_cast<double>(fitting.top),
           ratio(fitting.resized.width, frame.width), ratio(fitting.resized.height, frame.height)}};
}

PreparedImage ImagePreparer::prepare(const Image& image, int threads) const {
  return prepare(image.frame(), true, threads);
}

PreparedImage ImagePreparer::prepare(const Frame& frame, int threads) const {
  return prepare(frame, recipe_.has_value(), threads);
}

PreparedImage ImagePreparer::prepare_input(const ImageInput& input, int threads) const {
  if (const auto* frame = std::get_if<Frame>(&input)) return prepare(*frame, threads);
  const auto* const path = std::get_if<std::filesystem::path>(&input);
  const Blob file = path != nullptr ? map_file(*path) : Blob{"the image", std::get<std::span<const std::byte>>(input)};
  const Image image = read_image(file);
  return in_context(file.name, [&] { return prepare(image, threads); });
}

}  // namespace nybble
