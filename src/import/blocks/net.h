// What a family's function works with. It names modules and settings as transformers does, whatever the file's format.
#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "import/checkpoint/rotations.h"
#include "import/checkpoint/settings.h"
#include "import/import.h"
#include "import/term.h"

namespace nybble::families {

class Net;

// A module's tensors are its name with ".weight", ".bias" and the like.
class Module {
 public:
  Module(Net& net, std::string path, bool is_as_stored)
      : net_(&net), path_(std::move(path)), is_as_stored_(is_as_stored) {}

  Module operator/(std::string_view part) const { return {*net_, path_ + "." + std::string(part), is_as_stored_}; }

  Net& net() const { return *net_; }
  // In the file.
  std::string name() const;
  // Gives the next nodes this module's name.
  void name_nodes() const;

  bool has(std::string_view tensor) const;
  // Whether the model should have it. GGUF has no settings for this, and there the tensor decides.
  bool expects(std::string_view tensor, bool by_settings) const;
  int64_t rows() const;
  // For a module that is a tensor itself, such as a router's bias.
  bool is_tensor() const;

 private:
  Net* net_;
  std::string path_;
  bool is_as_stored_;
};

// How a folder stores a family's weights. GGUF's converter has undone it.
struct Conventions {
  float norm_offset = 0;       // Added to the stored scales.
  bool is_transposed = false;  // Linear weights are [inputs, outputs].
  // A stack of float experts is transposed so, and their gates' outputs alternate with the others.
  bool interleaves_experts = false;
};

// A model while its graph is built.
class Net {
 public:
  Net(ImportedModel& built, Checkpoint& tensors, Settings& described, const ImportSettings& how, bool from_gguf,
      Rotations rotated = {})
      : model(built),
        checkpoint(tensors),
        settings(described),
        import(how),
        builder(how.folder),
        is_gguf(from_gguf),
        rotations(std::move(rotated)) {}

  Module operator/(std::string path) { return {*this, std::move(path), false}; }
  // One that the model's prefix does not cover, such as a task's head.
  Module as_stored(std::string name) { return {*this, std::move(name), true}; }
  std::vector<Module> numbered(const std::string& path, int64_t count);

  // A folder keeps the modules under one of `prefixes`, or under none if it was saved without a head.
  void find_prefix(const std::string& tensor, std::initializer_list<const char*> prefixes);
  const std::string& prefix() const { return prefix_; }
  void set_conventions(const Conventions& of_folder) { conventions_ = is_gguf ? Conventions() : of_folder; }
  const Conventions& conventions() const { return conventions_; }

  // Builds another of the model's graphs. The main one, with its prefix and conventions, is as it was afterwards.
  void add_companion(const char* name, FunctionRef<void()> build);
  // Whether an image classifier is to give its features instead.
  bool is_headless() const { return import.overridden_inputs.contains(ImportSettings::kWithoutHead); }

  Term term(ValueId value) { return {builder, value}; }
  Term constant(const Tensor& tensor) { return term(builder.constant(tensor)); }
  Term constant(const std::vector<float>& values) { return constant(Tensor::from(values, {std::ssize(values)})); }

  ImportedModel& model;
  Checkpoint& checkpoint;
  Settings& settings;
  const ImportSettings& import;
  Builder builder;
  const bool is_gguf;
  Rotations rotations;
  std::map<ValueId, ValueId> rotated_inputs;  // Which layers with one input share.
  float epsilon = 0;                          // Of every norm.
  VisionInfo vision;

 private:
  std::string prefix_;
  Conventions conventions_;
};

}  // namespace nybble::families
