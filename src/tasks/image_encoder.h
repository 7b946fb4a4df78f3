#pragma once

#include <span>

#include "media/image_preparation.h"
#include "nybble/labels.h"
#include "tasks/batch_sessions.h"

namespace nybble::tasks {

// Runs a graph on images, which it decodes in parallel. Only those of one size share a batch, and none do if the model
// would mix them. So a result never depends on the other images. Any thread may use it.
class ImageEncoder {
 public:
  // Given an image's index, and its part of the output, in their order.
  using Result = FunctionRef<void(size_t index, std::span<const float> row)>;

  // Throws unless the graph takes only an image.
  ImageEncoder(TaskGraph graph, const ImageOptions& options);

  const TaskGraph& graph() const { return graph_; }
  void run(std::span<const ImageInput> images, size_t output, Result take, const OnBadImage& on_bad_image) const;

 private:
  struct Prepared {
    size_t index;
    Tensor pixels = {};
    std::string error = {};
  };

  int64_t batch_size(std::span<const Prepared> rest, int64_t usual) const;
  Tensor run_batch(runtime::Session& session, std::span<const Prepared> batch, size_t output) const;
  void run_prepared(BatchSessions& sessions, std::span<const Prepared> images, size_t output, Result take) const;

  TaskGraph graph_;
  ImagePreparer preparer_;
};

}  // namespace nybble::tasks
