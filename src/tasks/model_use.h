// What the tasks share in running a model.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "base/function_ref.h"
#include "runtime/session.h"

namespace nybble::tasks {

using ModelLoader = FunctionRef<std::shared_ptr<const runtime::Model>()>;
using Progress = FunctionRef<void(size_t items_done)>;

// The graph that a task runs: the main one, unless there is another.
class TaskGraph {
 public:
  TaskGraph(std::shared_ptr<const runtime::Model> model, std::optional<runtime::ModelGraph> other);

  const std::shared_ptr<const runtime::Model>& model() const { return model_; }
  const std::string& name() const { return model_->source().name; }
  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }
  // The first of these names that an output has, with a rank in this range and a fixed number of channels.
  std::optional<size_t> find_output(std::initializer_list<std::string_view> names, size_t least_rank,
                                    size_t most_rank) const;
  std::string list_outputs() const;

  std::unique_ptr<runtime::Session> make_session(int threads = 0) const {
    return std::make_unique<runtime::Session>(model_, threads, other_);
  }
  // Whether one item's result would depend on the others of its batch.
  bool mixes_rows() const { return mixes_rows_; }
  // With this shape for each input.
  bool fits_memory_limit(const Shape& shape) const;

 private:
  const Plan& ports() const { return other_ ? *other_->plan : model_->ports(); }

  std::shared_ptr<const runtime::Model> model_;
  std::optional<runtime::ModelGraph> other_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
  bool mixes_rows_;
};

// Throws if a model's result is NaN or infinite.
void require_finite(std::span<const float> values, std::string_view model_name);

}  // namespace nybble::tasks
