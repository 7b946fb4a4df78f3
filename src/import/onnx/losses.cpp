#include "import/channels_first.h"
#include "import/onnx/idioms.h"
#include "import/onnx/node.h"

namespace nybble::onnx {
namespace {

// `scores` are [batch, classes, places...]. The labels, and the classes' weights, are the node's.
ValueId negative_likelihood(const Call& call, ValueId scores) {
  Builder& builder = call.builder();
  const Dims shape = builder.shape(scores);
  const DType dtype = builder.dtype(scores);
  const Dim places = product(std::span(shape).subspan(2));
  ValueId labels = builder.reshape(builder.cast(call.input(1), DType::int64), {shape[0], places});
  ValueId is_ignored = builder.scalar(0, DType::boolean);
  if (const Attribute* ignored = call.find("ignore_index", Attribute::Kind::i)) {
    is_ignored = builder.apply(Function::equal, {labels, size_value(builder, ignored->i)});
    labels = builder.apply(Function::select, {is_ignored, size_value(builder, 0), labels});
  }
  const auto unless_ignored = [&](ValueId value) {
    return builder.expand(builder.apply(Function::select, {is_ignored, builder.scalar(0, dtype), value}),
                          {shape[0], places});
  };

  labels = checked_indices(builder, labels, shape[1]);
  const ValueId row = add_coordinate(builder, positions(builder, shape[0], 0, 2).id(), shape[1], labels);
  const ValueId flat = add_coordinate(builder, row, places, positions(builder, places, 1, 2).id());
  const ValueId chosen = builder.add(Gather{0}, {builder.reshape(scores, {product(shape)}), flat});
  const ValueId weights =
      call.has_input(2) ? builder.add(Gather{0}, {call.input(2), labels}) : builder.scalar(1, dtype);
  const ValueId losses =
      unless_ignored(builder.apply(Function::multiply, {builder.apply(Function::negate, {chosen}), weights}));

  const auto total = [&](ValueId value) {
    return builder.reshape(builder.add(Reduce{Reduce::Kind::sum, 0, 2}, {value}), {});
  };
  const std::string reduction = call.text("reduction", "mean");
  if (reduction == "none") return builder.reshape(losses, builder.shape(call.input(1)));
  if (reduction == "sum") return total(losses);
  if (reduction != "mean") fail("the reduction '{}' is unknown.", printable(reduction));
  return builder.apply(Function::divide, {total(losses), total(unless_ignored(weights))});
}

ValueId class_scores(const Call& call) {
  const ValueId scores = call.input(0);
  if (call.builder().rank(scores) < 2)
    fail("its input {} has no batch and class axes.", dims_text(call.builder().shape(scores)));
  return scores;
}

Values import_cross_entropy(const Call& call) {
  const ValueId logarithms = add_channels_first(call.builder(), Softmax{.log = true}, {class_scores(call)});
  return {negative_likelihood(call, logarithms), logarithms};
}

}  // namespace

Operators loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss",
       [](const Call& call) { return Values{negative_likelihood(call, class_scores(call))}; }},
      {"SoftmaxCrossEntropyLoss", import_cross_entropy},
  };
}

}  // namespace nybble::onnx
