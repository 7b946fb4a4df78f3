#include "tasks/image_encoder.h"

#include <algorithm>

#include "base/error.h"
#include "base/thread_pool.h"

namespace nybble::tasks {
namespace {

// Enough rows for the kernels' full speed, and few enough for their activations to stay in the cache.
constexpr int64_t kBatchImages = 4;
// So many for each thread are decoded at a time, which evens out their sizes.
constexpr size_t kImagesForThread = 8;

ImagePreparer preparer_for(const TaskGraph& graph, const ImageOptions& options) {
  return in_context(graph.name(), [&] {
    if (graph.model()->decoder()) fail("this model generates text. To show it an image, use chat.");
    if (graph.inputs().size() != 1 || graph.inputs().front().shape.size() != 4)
      fail("it does not take a batch of images as its one input. Name an image model, or give texts.");
    return ImagePreparer(graph.inputs().front(), image_settings_for(graph.model()->source(), options));
  });
}

}  // namespace

ImageEncoder::ImageEncoder(TaskGraph graph, const ImageOptions& options)
    : graph_(std::move(graph)), preparer_(preparer_for(graph_, options)) {}

int64_t ImageEncoder::batch_size(std::span<const Prepared> rest, int64_t usual) const {
  const int64_t fixed = graph_.inputs().front().shape[0];
  const int64_t most = graph_.mixes_rows() ? 1 : fixed > 0 ? fixed : usual;
  Shape shape = rest.front().pixels.shape();
  int64_t count = 1;
  while (count < std::min<int64_t>(most, std::ssize(rest)) && rest[count].pixels.shape() == shape) ++count;
  for (shape[0] = count; shape[0] > 1 && fixed < 0 && !graph_.fits_memory_limit(shape);) shape[0] /= 2;
  return shape[0];
}

// Where an export has fixed the batch, the last image fills the spare rows.
Tensor ImageEncoder::run_batch(runtime::Session& session, std::span<const Prepared> batch, size_t output) const {
  const TensorInfo& port = graph_.inputs().front();
  Shape shape = batch.front().pixels.shape();
  shape[0] = std::max<int64_t>(port.shape[0], std::ssize(batch));
  const NamedTensor inputs[] = {{port.name, Tensor::zeros(port.dtype, shape)}};
  for (int64_t row = 0; row < shape[0]; ++row) {
    const Tensor& pixels = batch[std::min<int64_t>(row, std::ssize(batch) - 1)].pixels;
    std::copy_n(pixels.data(), pixels.byte_size(), inputs[0].tensor.mutable_data() + row * pixels.byte_size());
  }
  Tensor result = session.run(inputs)[output].tensor;
  if (result.shape().empty() || result.shape()[0] != shape[0])
    fail("{}: its output does not have a row for each image. Use run instead.", graph_.name());
  if (result.dtype() != DType::float32) result = result.to(DType::float32);
  require_finite(result.values<float>(), graph_.name());
  return result;
}

void ImageEncoder::run_prepared(BatchSessions& sessions, std::span<const Prepared> images, size_t output,
                                Result take) const {
  // A thread that works alone keeps its kernels busy with one image.
  const int64_t usual = sessions.width() > 1 && std::ssize(images) >= int64_t{2} * sessions.width() ? 1 : kBatchImages;
  std::vector<std::span<const Prepared>> batches;
  for (; !images.empty(); images = images.subspan(batches.back().size()))
    batches.push_back(images.first(batch_size(images, usual)));
  std::vector<Tensor> results(batches.size());
  sessions.run(std::vector<int64_t>(batches.size(), 1), [&](runtime::Session& session, size_t index) {
    results[index] = run_batch(session, batches[index], output);
  });
  for (size_t index = 0; index < batches.size(); ++index) {
    const size_t row_size = results[index].size() / results[index].shape()[0];
    for (size_t row = 0; row < batches[index].size(); ++row)
      take(batches[index][row].index, results[index].values<float>().subspan(row * row_size, row_size));
  }
}

void ImageEncoder::run(std::span<const ImageInput> images, size_t output, Result take,
                       const OnBadImage& on_bad_image) const {
  const int threads = graph_.model()->threads();
  BatchSessions sessions(graph_);
  for (size_t first = 0; first < images.size(); first += kImagesForThread * threads) {
    std::vector<Prepared> prepared(std::min(kImagesForThread * threads, images.size() - first));
    parallel_for(threads, std::ssize(prepared), [&](int64_t task, int) {
      Prepared& one = prepared[task];
      one.index = first + task;
      try {
        one.pixels = preparer_.prepare_input(images[one.index], prepared.size() == 1 ? threads : 1).input.tensor;
      } catch (const Error& error) {
        const bool has_name = std::holds_alternative<std::filesystem::path>(images[one.index]);
        one.error = has_name ? error.what() : fmt::format("item {}: {}", one.index, error.what());
      }
    });
    for (const Prepared& one : prepared) {
      if (!one.error.empty()) on_bad_image ? on_bad_image(one.index, one.error) : fail("{}", one.error);
    }
    std::erase_if(prepared, [](const Prepared& one) { return !one.error.empty(); });
    run_prepared(sessions, prepared, output, take);
  }
}

}  // namespace nybble::tasks
