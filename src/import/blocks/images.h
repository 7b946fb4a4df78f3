// Layers over images and sounds. Inputs and outputs have transformers' names, and those of images are channels-first.
#pragma once

#include "import/blocks/layers.h"

namespace nybble::families {

constexpr int64_t kUsualImageSide = 224;

// pixel_values [batch, channels, height, width]. A `side` of 0 leaves the size open.
Term image_input(Net& net, int64_t channels, int64_t side = 0);
inline Term channels_last(const Term& x) { return x.transpose({0, 2, 3, 1}); }
inline Term channels_first(const Term& x) { return x.transpose({0, 3, 1, 2}); }

Window sliding(size_t axes, int64_t kernel, int64_t stride, int64_t padding = 0);
// Channels-last.
Term convolution(const Module& module, const Term& x, int64_t outputs, const Window& window, bool has_bias = true,
                 int64_t groups = 1);
// Channels-first, without a bias, and padded by half the kernel.
Term conv_norm(const Module& conv, const Module& norm, const Term& x, int64_t outputs, int64_t kernel, int64_t stride,
               int64_t groups = 1);

// From an image to [batch, patches, width], row by row.
Term embed_patches(const Module& module, const Term& pixels, int64_t width, int64_t patch, bool has_bias = true);
// A tensor of `count` rows, for each item of the batch of `x`.
Term learned_tokens(const Module& tensor, int64_t count, const Term& x);

// Whether logits are wanted, and the model has the layer that gives them.
bool gives_logits(const Module& classifier);
// Refuses tensors under these modules that went unused. Others belong to heads that are not built.
void refuse_unused_in(const Net& net, std::initializer_list<std::string_view> modules);

}  // namespace nybble::families
