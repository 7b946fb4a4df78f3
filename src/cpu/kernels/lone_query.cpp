// Attention for one query in each batch entry, as in a step of an exported decoder. Laying its keys out in tiles would
// take longer than reading them.
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu {

bool supports_lone_query(const Step& step, const Target& target) {
  const auto* op = std::get_if<Attention>(&step.op);
  return op != nullptr && step.reads[0].type.dtype == DType::float32 && step.reads[0].type.shape[1] == 1 &&
         op->heads.softcap == 0 && op->heads.size >= target.routines.lanes && !step.has_input(Attention::kCosines) &&
         !step.has_input(Attention::kKeyMask);
}

LaunchPtr bind_lone_query(const Problem& problem, const Target& target) {
  const AttentionHeads& op = std::get<Attention>(problem.op).heads;
  const Shape& keys = problem.inputs[Attention::kKeys].shape;
  const LoneQuery sizes = {.head_size = op.size, .scale = op.scale, .key_count = keys[1], .stride = keys[2]};
  const int64_t heads = problem.inputs[Attention::kQueries].shape[2] / op.size;
  const int64_t sharing = heads * op.size / sizes.stride;
  const Shape bias_strides =
      problem.has_input(Attention::kBias) ? broadcast_strides(problem.inputs[Attention::kBias].shape, 4) : Shape();
  const Ranges queries(keys[0] * heads, 4 * sizes.key_count * op.size / target.routines.lanes, problem.threads);
  Scratch scratch(problem.threads);
  scratch.set_task_count(queries.tasks());
  const auto scores = scratch.add_private<float>(round_up(sizes.key_count, target.routines.lanes));
  const auto run = [=, attend = target.routines.attention.attend_alone](const Arguments& arguments) {
    queries.run([&](int64_t first, int64_t count, int slot) {
      for (int64_t index = first; index < first + count; ++index) {
        const int64_t entry = index / heads;
        const int64_t head = index % heads;
        const int64_t first_key = entry * sizes.key_count * sizes.stride + head / sharing * sizes.head_size;
        LoneQuery job = sizes;
        job.query = arguments.input<float>(Attention::kQueries) + index * sizes.head_size;
        job.keys = arguments.input<float>(Attention::kKeys) + first_key;
        job.values = arguments.input<float>(Attention::kValues) + first_key;
        if (!bias_strides.empty())
          job.biases = arguments.input<float>(Attention::kBias) + entry * bias_strides[0] + head * bias_strides[1];
        job.scores = scratch.get(arguments, scores, slot);
        job.y = arguments.output<float>() + index * sizes.head_size;
        attend(job);
      }
    });
  };
  return make_launch(run, scratch.bytes());
}

}  // namespace nybble::cpu
