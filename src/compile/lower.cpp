#include "compile/lower.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "compile/chains.h"
#include "compile/weight_store.h"
#include "ir/decoder.h"

namespace nybble {
namespace {

bool ends_segment(const Node& node) { return defines_symbols(node.op); }

int last_required_symbol(const Requirement& requirement) {
  int last = requirement.condition.last_symbol();
  for (const Dims& shape : requirement.shapes) last = std::max(last, last_symbol(shape));
  return last;
}

// What must be known of every value before any is given a buffer. A Reshape's output is its input under another name,
// so the facts are about roots: the values that own memory.
struct Roots {
  static constexpr int32_t kNever = std::numeric_limits<int32_t>::max();

  std::vector<ValueId> of;
  std::vector<int32_t> last_reader;
  std::vector<int32_t> output_index;  // -1 unless the root is an output of the graph.
  std::vector<bool> must_be_aligned;

  explicit Roots(const Graph& graph)
      : of(graph.values.size()), last_reader(of.size()), output_index(of.size(), -1), must_be_aligned(of.size()) {
    std::iota(of.begin(), of.end(), 0);
    for (int32_t index = 0; index < std::ssize(graph.nodes); ++index) {
      const Node& node = graph.nodes[index];
      if (std::holds_alternative<Reshape>(node.op)) {
        of[node.outputs[0]] = of[node.inputs[0]];
        continue;
      }
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.inputs[i] == kAbsent) continue;
        last_reader[of[node.inputs[i]]] = index;
        // An embedding table is only copied from, so it can stay in its file wherever it lies.
        if (i != 0 || !std::holds_alternative<Gather>(node.op)) must_be_aligned[of[node.inputs[i]]] = true;
      }
    }
    for (int32_t index = 0; index < std::ssize(graph.outputs); ++index) {
      const ValueId root = of[graph.outputs[index].value];
      last_reader[root] = kNever;
      must_be_aligned[root] = true;
      output_index[root] = index;
    }
  }
};

class Lowering {
 public:
  Lowering(Graph& graph, Program& program, WeightStore& store, Placer& placer, const CompileSettings& settings)
      : graph_(graph),
        program_(program),
        settings_(settings),
        store_(store),
        placer_(placer),
        roots_(graph),
        buffer_of_(graph.values.size(), kAbsent),
        last_segment_(static_cast<int32_t>(std::ranges::count_if(graph.nodes, ends_segment))) {}

  // `known_symbol` is the last one that an enclosing plan has made known.
  Plan run(int known_symbol) {
    known_symbol_ = known_symbol;
    add_inputs();
    begin_segment();
    for (int32_t index = 0; index < std::ssize(graph_.nodes); ++index) {
      Node& node = graph_.nodes[index];
      if (std::holds_alternative<Reshape>(node.op)) continue;
      in_context(fmt::format("node '{}'", printable(node.name)),
                 [&] { ends_segment(node) ? end_segment(node) : add_step(node, index); });
    }
    add_outputs();
    NYBBLE_ASSERT(graph_.requirements.empty());
    if (settings_.optimize) fuse_chains(plan_, settings_.backends);
    return std::move(plan_);
  }

 private:
  int32_t segment() const { return static_cast<int32_t>(plan_.segments.size()) - 1; }

  BufferId add_buffer(Space space, int32_t index, Dim bytes) {
    plan_.buffers.push_back({space, index, std::move(bytes)});
    return static_cast<BufferId>(plan_.buffers.size() - 1);
  }

  BufferId add_weight_buffer(int32_t index) {
    return add_buffer(Space::weights, index, static_cast<int64_t>(program_.weights[index].byte_size()));
  }

  // Packed weights get their buffer once a backend is chosen.
  Use read(ValueId value) {
    if (value == kAbsent) return {};
    const ValueId root = roots_.of[value];
    BufferId& buffer = buffer_of_[root];
    if (const auto& constant = graph_.values[root].constant; constant && buffer == kAbsent) {
      buffer = add_weight_buffer(store_.add_constant(*constant, roots_.must_be_aligned[root]));
    }
    if (buffer != kAbsent) plan_.buffers[buffer].last_segment = segment();
    return {buffer, graph_.type(value)};
  }

  Step step_for(const Node& node) {
    Step step = {.name = node.name, .op = node.op};
    for (const ValueId input : node.inputs) step.reads.push_back(read(input));
    for (const ValueId output : node.outputs)
      step.writes.push_back(output == kAbsent ? Use() : Use{kAbsent, graph_.type(output)});
    return step;
  }

  void learn_symbols(const Dims& dims) {
    known_symbol_ = std::max(known_symbol_, last_symbol(dims));
    program_.symbol_count = std::max(program_.symbol_count, known_symbol_ + 1);
  }

  void add_inputs() {
    for (const Port& port : graph_.inputs) {
      const Type& type = graph_.type(port.value);
      learn_symbols(type.shape);
      buffer_of_[port.value] = add_buffer(Space::input, static_cast<int32_t>(plan_.inputs.size()), type.bytes());
      plan_.inputs.push_back({port.name, {buffer_of_[port.value], type}});
    }
  }

  // A segment checks each requirement that has become decidable.
  void begin_segment() {
    std::vector<Requirement>& pending = graph_.requirements;
    const auto later = std::ranges::stable_partition(
        pending, [&](const Requirement& r) { return last_required_symbol(r) <= known_symbol_; });
    plan_.segments.push_back({.requirements = {pending.begin(), later.begin()}});
    pending.erase(pending.begin(), later.begin());
  }

  void end_segment(Node& node) {
    Step step = step_for(node);
    for (Graph& branch : node.branches) {
      plan_.segments.back().branches.push_back(
          Lowering(branch, program_, store_, placer_, settings_).run(known_symbol_));
    }
    if (const auto* sizes = std::get_if<ReadSizes>(&node.op)) learn_symbols(sizes->symbols);
    for (int32_t i = 0; i < std::ssize(node.outputs); ++i) {
      Use& use = step.writes[i];
      learn_symbols(use.type.shape);
      use.buffer = buffer_of_[node.outputs[i]] = add_buffer(Space::branch, i, use.type.bytes());
    }
    plan_.segments.back().ending = std::move(step);
    begin_segment();
  }

  // The buffer of an input that dies here and that the kernel may overwrite.
  BufferId reusable_buffer(const Node& node, int32_t index, const Step& step, uint32_t overwritable) const {
    const auto may_overwrite = [&](size_t i) {
      return i < 32 && (overwritable >> i & 1) != 0 && step.reads[i].type == step.writes[0].type;
    };
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const BufferId buffer = step.reads[i].buffer;
      if (buffer == kAbsent || plan_.buffers[buffer].space != Space::arena) continue;
      bool is_free = roots_.last_reader[roots_.of[node.inputs[i]]] == index;
      for (size_t other = 0; is_free && other < node.inputs.size(); ++other) {
        is_free = step.reads[other].buffer != buffer || may_overwrite(other);
      }
      if (is_free) return buffer;
    }
    return kAbsent;
  }

  void add_step(const Node& node, int32_t index) {
    Step step = step_for(node);
    Assignment assignment;
    const auto assign = [&](const Backend* holder) { return assignment = placer_.assign(plan_, step, holder); };
    if (const Weights* stored = graph_.weights_of(node)) {
      step.reads[kWeightsInput].buffer = add_weight_buffer(store_.add_layer(step, *stored, assign));
    } else {
      assign(nullptr);
    }
    placer_.settle(plan_, step);

    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId value = node.outputs[i];
      if (value == kAbsent) continue;
      BufferId& buffer = buffer_of_[value];
      if (roots_.output_index[value] >= 0 && segment() == last_segment_) {
        buffer = add_buffer(Space::output, roots_.output_index[value], graph_.type(value).bytes());
      } else if (i == 0 && settings_.optimize) {
        buffer = reusable_buffer(node, index, step, assignment.choice.overwritable_inputs);
      }
      if (buffer == kAbsent) buffer = add_buffer(Space::arena, segment(), graph_.type(value).bytes());
      step.writes[i].buffer = buffer;
    }
    plan_.segments.back().steps.push_back(std::move(step));
  }

  // An output that no step of the last segment wrote, or that another output shares, is copied into place.
  void add_outputs() {
    for (const Port& port : graph_.outputs) {
      const auto index = static_cast<int32_t>(plan_.outputs.size());
      Use use = read(port.value);
      if (const Buffer& buffer = plan_.buffers[use.buffer]; buffer.space != Space::output || buffer.index != index) {
        Step copy = {.name = port.name, .op = Expand{use.type.shape}, .reads = {use}};
        use.buffer = add_buffer(Space::output, index, use.type.bytes());
        copy.writes = {use};
        placer_.assign(plan_, copy);
        placer_.settle(plan_, copy);
        plan_.segments.back().steps.push_back(std::move(copy));
      }
      plan_.outputs.push_back({port.name, use});
    }
  }

  Graph& graph_;
  Program& program_;
  const CompileSettings& settings_;
  WeightStore& store_;
  Placer& placer_;
  Roots roots_;
  std::vector<BufferId> buffer_of_;
  int32_t last_segment_;
  int known_symbol_ = -1;
  Plan plan_;
};

}  // namespace

int last_symbol(const Dims& dims) {
  int last = -1;
  for (const Dim& dim : dims) last = std::max(last, dim.last_symbol());
  return last;
}

int last_symbol_from(const Graph& graph, const Node& node) {
  if (const auto* sizes = std::get_if<ReadSizes>(&node.op)) return last_symbol(sizes->symbols);
  int last = -1;
  if (!ends_segment(node)) return last;
  for (const ValueId output : node.outputs) last = std::max(last, last_symbol(graph.shape(output)));
  return last;
}

Program lower_part(Graph part, const CompileSettings& settings, int known_symbol) {
  int last = known_symbol;
  for (const Node& node : part.nodes) last = std::max(last, last_symbol_from(part, node));
  std::erase_if(part.requirements, [&](const Requirement& later) { return last_required_symbol(later) > last; });
  Program program = {.symbol_count = known_symbol + 1};
  WeightStore store(part, program, settings);
  Placer placer(part, program, settings);
  program.plan = Lowering(part, program, store, placer, settings).run(known_symbol);
  return program;
}

Program lower(Graph graph, const CompileSettings& settings) {
  Program program;
  WeightStore store(graph, program, settings);
  Placer placer(graph, program, settings);
  const auto add_companions = [&](bool are_encoders) {
    for (auto& [name, companion] : graph.companions) {
      if ((name == kEncoderGraph) == are_encoders)
        program.companions.push_back({name, Lowering(companion, program, store, placer, settings).run(-1)});
    }
  };
  // The steps that read an encoder's keys go where those are. A vision tower gets what room a device has left.
  add_companions(/*are_encoders=*/true);
  program.plan = Lowering(graph, program, store, placer, settings).run(-1);
  add_companions(/*are_encoders=*/false);
  return program;
}

}  // namespace nybble
