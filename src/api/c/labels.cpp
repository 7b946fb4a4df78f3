// The C interface's classifiers.
#include "api/c/handles.h"

// `views` point into `results`.
struct nybble_labels {  // NOLINT(readability-identifier-naming)
  explicit nybble_labels(std::vector<nybble::Classification> given) : results(std::move(given)) {
    for (const nybble::Classification& result : results) {
      std::vector<nybble_label>& of_item = views.emplace_back();
      for (const auto& [label, score, index, text, start, end] : result.labels)
        of_item.push_back({label.c_str(), score, index, text.c_str(), start, end});
    }
  }

  std::vector<nybble::Classification> results;
  std::vector<std::vector<nybble_label>> views;
};

namespace nybble::c_api {
NYBBLE_BEGIN_C_FUNCTIONS

nybble_status nybble_classify(const nybble_model* model, const char* const* texts, size_t count,
                              const nybble_options* options, nybble_labels** labels) {
  return create(labels, [&] {
    return required(model, "model")
        ->text_classifier.with(model->model, or_default(options).classifying)
        .classify(texts_of(texts, count, "texts"));
  });
}

nybble_status nybble_classify_images(const nybble_model* model, const nybble_image* images, size_t count,
                                     const nybble_options* options, nybble_labels** labels) {
  return create(labels, [&] {
    const nybble_options& given = or_default(options);
    return required(model, "model")
        ->image_classifier.with(model->model, given.classifying, given.images)
        .classify(image_inputs(images, count));
  });
}

const nybble_label* nybble_labels_at(const nybble_labels* labels, size_t item, size_t rank) {
  return labels != nullptr && item < labels->views.size() && rank < labels->views[item].size()
             ? &labels->views[item][rank]
             : nullptr;
}

int nybble_labels_truncated(const nybble_labels* labels, size_t item) {
  return labels != nullptr && item < labels->results.size() && labels->results[item].is_truncated ? 1 : 0;
}

void nybble_labels_free(nybble_labels* labels) { delete labels; }

NYBBLE_END_C_FUNCTIONS
}  // namespace nybble::c_api
