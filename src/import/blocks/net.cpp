#include "import/blocks/net.h"

#include <tuple>

#include "import/checkpoint/gguf_module_names.h"

namespace nybble::families {

std::string Module::name() const {
  if (is_as_stored_) return path_;
  return net_->is_gguf ? gguf_module_name(path_, net_->checkpoint) : net_->prefix() + path_;
}

void Module::name_nodes() const { net_->builder.name_nodes(name()); }

bool Module::has(std::string_view tensor) const { return net_->checkpoint.has(name() + "." + std::string(tensor)); }

bool Module::expects(std::string_view tensor, bool by_settings) const {
  return net_->is_gguf ? has(tensor) : by_settings;
}

int64_t Module::rows() const { return net_->checkpoint.rows(name() + ".weight"); }

bool Module::is_tensor() const { return net_->checkpoint.has(name()); }

std::vector<Module> Net::numbered(const std::string& path, int64_t count) {
  std::vector<Module> modules;
  modules.reserve(count);
  for (int64_t index = 0; index < count; ++index) modules.push_back(*this / path / std::to_string(index));
  return modules;
}

void Net::add_companion(const char* name, FunctionRef<void()> build) {
  auto own = std::tie(builder, rotated_inputs, prefix_, conventions_, epsilon);
  auto other = std::tuple(Builder(import.folder), decltype(rotated_inputs)(), prefix_, conventions_, epsilon);
  const auto swap_graphs = [&] { std::apply([&](auto&... parts) { std::tie(parts...).swap(own); }, other); };
  swap_graphs();
  try {
    build();
  } catch (...) {
    swap_graphs();
    throw;
  }
  swap_graphs();
  builder.graph().companions.push_back({name, std::move(std::get<Builder>(other).graph())});
}

void Net::find_prefix(const std::string& tensor, std::initializer_list<const char*> prefixes) {
  if (!is_gguf) prefix_ = checkpoint.find_prefix(tensor, prefixes);
}

}  // namespace nybble::families
