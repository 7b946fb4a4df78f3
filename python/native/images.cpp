#include "images.h"

#include "calls.h"
#include "nybble/classifier.h"
#include "nybble/embedder.h"
#include "nybble/preprocessor.h"

namespace nybble::python {
namespace {

// The caller has checked the addresses and the strides against its arrays.
Picture picture_of_frame(int format, int colors, int64_t width, int64_t height,
                         const std::array<uintptr_t, 3>& addresses, const std::array<int64_t, 3>& strides,
                         nb::object arrays) {
  Frame frame = {static_cast<PixelFormat>(format), width, height, {}, strides, static_cast<YuvColors>(colors)};
  for (size_t plane = 0; plane < addresses.size(); ++plane)
    frame.planes[plane] = reinterpret_cast<const uint8_t*>(addresses[plane]);  // NOLINT(performance-no-int-to-ptr)
  return {frame, std::move(arrays)};
}

std::vector<ImageInput> inputs_of(const std::vector<Picture>& pictures) {
  std::vector<ImageInput> inputs;
  inputs.reserve(pictures.size());
  for (const Picture& picture : pictures) inputs.push_back(picture.input);
  return inputs;
}

template <class Task, class Part>
Task image_task(const Model& model, const Settings& settings) {
  Part part;
  ImageOptions images;
  apply_settings(settings, part, images);
  return without_gil([&] { return Task(model, part, images); });
}

}  // namespace

nb::list label_fields(const std::vector<Classification>& results) {
  nb::list all;
  for (const Classification& result : results) {
    nb::list labels;
    for (const auto& [label, score, index, text, start, end] : result.labels)
      labels.append(nb::make_tuple(text_of(label), score, index, text_of(text), start, end));
    all.append(nb::make_tuple(result.is_truncated, labels));
  }
  return all;
}

void bind_images(nb::module_& module) {
  nb::class_<Picture>(module, "Picture")
      .def_static("of_path", [](const nb::bytes& path) { return Picture{std::filesystem::path(string_of(path)), {}}; })
      .def_static(
          "of_bytes",
          [](const nb::bytes& file) { return Picture{std::as_bytes(std::span(file.c_str(), file.size())), file}; })
      .def_static("of_frame", picture_of_frame)
      .def("pixels", [](const Picture& picture) {
        const Image image = without_gil([&] { return image_of(picture.input); });
        return Tensor::from(image.pixels, {image.height, image.width, Image::kChannels});
      });

  nb::class_<Preprocessor>(module, "Preprocessor")
      .def_static("of",
                  [](const Model& model, const std::string& input, const Settings& settings) {
                    const auto options = parsed<ImageOptions>(settings);
                    return without_gil([&] { return Preprocessor(model, options, input); });
                  })
      .def("prepare", [](const Preprocessor& preprocessor, const Picture& picture) {
        const PreparedImage prepared = without_gil([&] { return preprocessor.prepare(picture.input); });
        const auto [left, top, scale_x, scale_y] = prepared.placement;
        return std::pair(prepared.input.tensor, std::tuple(left, top, scale_x, scale_y));
      });

  nb::class_<ImageClassifier>(module, "ImageClassifier")
      .def_static("of", image_task<ImageClassifier, ClassifyOptions>)
      .def("classify", [](const ImageClassifier& classifier, const std::vector<Picture>& pictures) {
        return label_fields(without_gil([&] { return classifier.classify(inputs_of(pictures)); }));
      });

  nb::class_<ImageEmbedder>(module, "ImageEmbedder")
      .def_static("of", image_task<ImageEmbedder, EmbedOptions>)
      .def("embed", [](const ImageEmbedder& embedder, const std::vector<Picture>& pictures) {
        return without_gil([&] { return embedder.embed(inputs_of(pictures)); });
      });
}

}  // namespace nybble::python
