#include <fmt/format.h>

#include "base/atomic_file.h"
#include "base/output_guard.h"
#include "commands.h"
#include "formats/npy.h"
#include "image_files.h"
#include "tasks/embedder.h"
#include "tasks/image_embedder.h"
#include "terminal.h"

namespace nybble::cli {
namespace {

// It is opened before the work, so that a bad path costs none.
class VectorOutput {
 public:
  explicit VectorOutput(const Request& request) : is_json_(request.json) {
    if (!request.output.empty()) file_.emplace(request.output);
  }

  void write(const Tensor& vectors, JsonObject result) {
    if (file_) {
      file_->write(npy_header(vectors.dtype(), vectors.shape()));
      file_->write(std::span(vectors.data(), vectors.byte_size()));
      file_->commit();
    } else {
      result["vectors"] = JsonObject::array();
      for (int64_t row = 0; row < vectors.shape()[0]; ++row) {
        const std::span<const float> vector =
            vectors.values<float>().subspan(row * vectors.shape()[1], vectors.shape()[1]);
        is_json_ ? result["vectors"].push_back(std::vector(vector.begin(), vector.end()))
                 : fmt::print("{}\n", fmt::join(vector, " "));
      }
    }
    if (is_json_) print_json(result);
  }

 private:
  bool is_json_;
  std::optional<AtomicFile> file_;
};

void embed_texts(const Request& request) {
  const std::vector<std::string> lines = load_lines(request);
  VectorOutput output(request);
  const ModelSource source = open_source(request);
  const tasks::Embedder embedder(source, request.embedding, [&] { return compile_model(request, source); });
  if (embedder.assumes_pooling())
    print_note(fmt::format("{} names no pooling, so the mean is taken; --pooling chooses.", source.name));

  WorkBar bar("embedded");
  const auto [vectors, truncated] = embedder.embed(
      lines, [&](size_t done) { bar.show(static_cast<double>(done) / static_cast<double>(lines.size())); });
  bar.wipe();
  output.write(vectors, {{"shape", vectors.shape()},
                         {"max_tokens", embedder.most_tokens()},
                         {"truncated", truncated.size()},
                         {"truncated_lines", report_truncation(truncated, embedder.most_tokens())}});
}

void embed_images(const Request& request) {
  ImageFiles images(request.inputs, "embedded");
  VectorOutput output(request);
  const tasks::ImageEmbedder embedder(load_model(request).model, request.embedding, request.images);
  const Tensor vectors =
      embedder.embed(images.inputs(), images.on_bad_image(), [&](size_t done) { images.show_progress(done); });
  JsonObject result = {{"shape", vectors.shape()}};
  images.add_to(result);
  // With no vector at all, an earlier file stays as it is.
  if (vectors.size() > 0) output.write(vectors, std::move(result));
  images.finish();
}

}  // namespace

void embed(const Request& request) {
  const OutputGuard guard(request.output);
  request.inputs.empty() ? embed_texts(request) : embed_images(request);
}

}  // namespace nybble::cli
