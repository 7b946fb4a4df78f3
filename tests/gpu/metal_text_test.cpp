// What the emulator's compiler lets pass and Apple's would not: C++ after 14, and pointers to the wrong memory.
#include <fmt/core.h>

#include <cstdlib>
#include <set>

#include "base/mapped_file.h"
#include "conformance/device/tiny_cases.h"
#include "gpu/candidates.h"
#include "gpu/drivers/emulated/driver.h"
#include "gpu/drivers/emulated/host_code.h"
#include "gpu/drivers/metal/driver.h"
#include "gpu/kernel_files.h"
#include "gpu/packing.h"
#include "gpu/recipes/joined.h"
#include "metal_paths.h"
#include "quant/quantize.h"
#include "support/conformance.h"
#include "support/files.h"

namespace nybble::test {
namespace {

class MetalText : public testing::Test {
 protected:
  // Clang's complaints.
  std::string check(const gpu::Source& source, std::string_view from = "", std::string_view to = "") const {
    using gpu::metal::Language;
    const Language language = gpu::metal::language_of(source.name);
    std::string text =
        gpu::emulated::support_text() +
        gpu::emulated::metal_as_host_text(
            gpu::metal::headers_for(language) + gpu::source_text(source, device_->prelude(), true), language);
    const std::string_view loose = gpu::kernel_file("drivers/emulated/metal_types.cl");
    text.replace(text.find(loose), loose.size(), map_file(kStrictTypes).text());
    text.replace(text.rfind(from), from.size(), to);
    // Metal 4 lets a struct be a template's argument.
    const std::string command = fmt::format(
        "'{}' -std=c++{} -fsyntax-only -w -Werror=c++17-extensions -flax-vector-conversions=none '{}' 2>'{}'", kClang,
        language == Language::version4 ? 20 : 14, folder_.write("kernel.cpp", text).string(), log_.string());
    return std::system(command.c_str()) == 0 ? "" : "refused: " + std::string(map_file(log_).text());
  }

  void check_rows(const Case& test) {
    const Step step = packed_step(test);
    const Problem problem = problem_of(step, 1);
    const gpu::Target target = {device_->info()};
    const auto method =
        std::ranges::find_if(gpu::methods(), [&](const gpu::Method& row) { return row.supports(step); });
    for (const gpu::Candidate& candidate : gpu::ranked_candidates(*method, problem, target)) {
      const gpu::Recipe recipe = candidate.recipe(problem, target).value();
      for (const auto* dispatches : {&recipe.dispatches, &recipe.derived.dispatches}) {
        for (const gpu::Dispatch& dispatch : *dispatches) {
          const bool is_new = checked_files.insert(dispatch.source.name).second;
          if (is_new || !is_sample_run()) {
            EXPECT_EQ(check(dispatch.source), "") << candidate.kernel->name;
          }
        }
      }
    }
  }

  std::string check_joined(const Case& test) const {
    const Problem layer = problem_of(packed_step(test), 1);
    const Problem norm = {Norm{.rms = true}, {layer.inputs[Conv::kX]}};
    const gpu::Recipe recipe = gpu::join_few_rows({&norm, {&layer, &layer}}, {device_->info()}).value().recipe;
    return check(recipe.dispatches.at(0).source);
  }

  std::set<std::string> checked_files;

 private:
  std::shared_ptr<const gpu::Device> device_ = gpu::emulated::open_metal_device(0);
  TemporaryFolder folder_;
  std::filesystem::path log_ = folder_.write("log", "");
};

TEST_F(MetalText, EveryKernelPassesAStrictCompiler) {
  const Window padded = window({3, 3}, {}, {1, 1}, {1, 1});
  for (const Layer& layer :
       {Layer{"", {1, 100}, 12}, Layer{"", {1, 4, 4, 16}, 6, padded}, Layer{"", {1, 4, 4, 8}, 8, padded, 8}})
    check_rows(conv_case(layer, quantize(float_weights(layer, DType::float32, 1), {3, kWholeRow}, 1), 1));
  const Layer row = {"", {1, 64}, 8};
  EXPECT_EQ(check_joined(conv_case(row, quantize(float_weights(row, DType::float32, 1), {4, 32}, 1), 1)), "");
  const Heads heads = {"", 4, 4, 1, 128, 64};
  Case cached = {heads.cached(0), random_inputs(heads, {4}, 1)};
  cached.inputs[CachedAttention::kPositions] = cached.inputs[CachedAttention::kSequences] =
      Tensor::zeros(DType::int32, {4});
  check_rows(cached);
  for (const Case& test : tiny_cases_of_other_steps()) check_rows(test);
  EXPECT_EQ(check({"pack_codes", 64, {{"BITS", "5"}}}), "");
  EXPECT_EQ(check({"pack_floats", 64, {{"ELEMENT", "ushort"}, {"PER_WORD", "2"}}}), "");
  EXPECT_THAT(checked_files, testing::IsSupersetOf({"linear_warps", "simd_tiles", "tensor_tiles", "narrow_rows"}));
}

TEST_F(MetalText, APointerToTheWrongMemoryIsRefused) {
  EXPECT_THAT(check({"transpose", 64, {{"ELEMENT", "uint"}}}, "claim(device int* flag) {",
                    "claim(device int* p) { int* flag = p;"),
              testing::HasSubstr("'device int *'"));
}

}  // namespace
}  // namespace nybble::test
