// The C interface's images.
#include "api/c/handles.h"

namespace nybble::c_api {

std::vector<ImageInput> image_inputs(const nybble_image* images, size_t count) {
  std::vector<ImageInput> inputs;
  for (const nybble_image& image : list_of(images, count, "the image")) {
    if (image.path != nullptr) {
      inputs.emplace_back(std::filesystem::path(image.path));
    } else if (image.bytes != nullptr) {
      inputs.emplace_back(std::span(static_cast<const std::byte*>(image.bytes), image.size));
    } else if (image.format < 0 || image.format > NYBBLE_I420 || image.colors < 0 ||
               image.colors > NYBBLE_JPEG_COLORS) {
      fail("a frame's format or colors are unknown. Use the names of nybble/c_api.h.");
    } else {
      inputs.emplace_back(Frame{static_cast<PixelFormat>(image.format), image.width, image.height,
                                std::to_array(image.planes), std::to_array(image.strides),
                                static_cast<YuvColors>(image.colors)});
    }
  }
  return inputs;
}

NYBBLE_BEGIN_C_FUNCTIONS

nybble_status nybble_decode_image(const nybble_image* image, nybble_tensors** results) {
  return create(results, [&] {
    const Image decoded = image_of(image_inputs(image, 1).front());
    return std::vector{
        NamedTensor{"pixels", Tensor::from(decoded.pixels, {decoded.height, decoded.width, Image::kChannels})}};
  });
}

nybble_status nybble_prepare_image(const nybble_model* model, const char* input, const nybble_image* image,
                                   const nybble_options* options, nybble_tensors** results) {
  return create(results, [&] {
    const Preprocessor preprocessor =
        required(model, "model")
            ->preprocessor.with(model->model, or_default(options).images, input != nullptr ? input : "");
    const PreparedImage prepared = preprocessor.prepare(image_inputs(image, 1).front());
    const auto [left, top, scale_x, scale_y] = prepared.placement;
    return std::vector{prepared.input,
                       NamedTensor{"placement", Tensor::from(std::vector{left, top, scale_x, scale_y}, {4})}};
  });
}

nybble_status nybble_embed_images(const nybble_model* model, const nybble_image* images, size_t count,
                                  const nybble_options* options, nybble_tensors** results) {
  return create(results, [&] {
    const nybble_options& given = or_default(options);
    const ImageEmbedder embedder =
        required(model, "model")->image_embedder.with(model->model, given.embedding, given.images);
    return std::vector{NamedTensor{"vectors", embedder.embed(image_inputs(images, count))}};
  });
}

NYBBLE_END_C_FUNCTIONS
}  // namespace nybble::c_api
