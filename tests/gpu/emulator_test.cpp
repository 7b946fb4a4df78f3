// The emulator catches what would go wrong on a real device.
#include <fmt/core.h>

#include <numeric>

#include "gpu/code_library.h"
#include "gpu/devices.h"
#include "support/files.h"

namespace nybble::test {
namespace {

using gpu::Region;

constexpr int kGroup = 64;

const gpu::Device& emulator() {
  static const auto& device = *new auto(gpu::open_device(*gpu::find_driver("cuda-emulated")));
  return *device;
}

// On floats from 0 up, which are both its input and its output.
std::vector<float> run_text(const std::string& text, const std::string& entry, size_t buffers,
                            std::vector<int32_t> params, int group_size = kGroup) {
  std::vector<float> values(size_t{4} * kGroup);
  std::iota(values.begin(), values.end(), 0.0f);
  const Region region = Region::whole(emulator().allocate(std::ssize(values) * 8)).part(0, std::ssize(values) * 4);
  const std::unique_ptr<gpu::Queue> queue = emulator().make_queue(false);
  queue->write(region, std::as_bytes(std::span(values)).data());
  const gpu::Call call = {emulator().compile(text, entry), 1, group_size, std::vector(buffers, region),
                          std::move(params)};
  queue->run({&call, 1});
  queue->read(std::as_writable_bytes(std::span(values)).data(), region);
  queue->finish();
  return values;
}

std::vector<float> run_body(const std::string& body, std::vector<int32_t> params = {0}, int group_size = kGroup) {
  return run_text(
      fmt::format("#define GROUP_SIZE {}\n{}struct P {{ int n; }};\nKERNEL(k, GLOBAL float* x, PARAMS(P) p) {{ {} }}",
                  kGroup, emulator().prelude(), body),
      "k", 1, std::move(params), group_size);
}

TEST(Emulator, ShufflesStayWithinAWarp) {
  const std::vector<float> sums = run_body("x[LOCAL_ID] = subgroup_sum(x[LOCAL_ID]);");
  EXPECT_EQ(sums[5], 31 * 32 / 2);
  EXPECT_EQ(sums[40], 31 * 32 / 2 + 32 * 32);
}

TEST(Emulator, CatchesABarrierThatIsRemovedFromARealKernel) {
  const std::string text = gpu::source_text({"transpose", kGroup, {{"ELEMENT", "uint"}}}, emulator().prelude(), true);
  EXPECT_EQ(run_text(text, "transpose", 2, {16, 16})[1], 16);
  std::string broken = text;
  broken.erase(broken.rfind("group_barrier();"), 16);
  EXPECT_THAT([&] { run_text(broken, "transpose", 2, {16, 16}); }, fails_with("transpose", "race in local memory"));
}

TEST(Emulator, CatchesEachKindOfFault) {
  const std::pair<const char*, const char*> cases[] = {
      {"x[4 * LOCAL_ID + 4] = 0.0f;", "a store is out of bounds (work-item 63"},
      {"x[LOCAL_ID] = x[LOCAL_ID - 1];", "a load is out of bounds (work-item 0"},
      {"SHARED float s[GROUP_SIZE]; s[LOCAL_ID + 1] = 1.0f; group_barrier(); x[LOCAL_ID] = s[LOCAL_ID];",
       "out of bounds"},
      {"*(GLOBAL float4*)x = *(GLOBAL float4*)(x + 5 + p.n);", "not aligned"},
      {"if (LOCAL_ID < 40) group_barrier();", "without reaching a barrier"},
      {"if (LOCAL_ID < 40) x[LOCAL_ID] = subgroup_max(1.0f);", "not every lane"},
      {"SHARED float s[13000]; s[LOCAL_ID] = 1.0f; x[0] = s[p.n];", "too much local memory"},
      {"wibble;", "wibble"},
  };
  for (const auto& test : cases) EXPECT_THAT([&] { run_body(test.first); }, fails_with(test.second));
  EXPECT_THAT([] { run_body("", {0, 0}); }, fails_with("arguments are not the kernel's"));
  EXPECT_THAT([] { run_body("", {0}, 2 * kGroup); }, fails_with("work-group is too large"));
}

}  // namespace
}  // namespace nybble::test
