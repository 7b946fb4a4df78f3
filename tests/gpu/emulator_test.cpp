// The emulator catches what would go wrong on a real device.
#include <fmt/core.h>

#include <numeric>

#include "conformance/device/subject.h"
#include "conformance/layers.h"
#include "gpu/devices.h"
#include "gpu/forwarding_device.h"
#include "quant/quantize.h"
#include "support/files.h"

namespace nybble::test {
namespace {

using gpu::Region;

constexpr int kGroup = 64;

std::shared_ptr<const gpu::Device> open_emulator(const char* backend) {
  return gpu::open_device(*gpu::find_driver(backend));
}

class Emulator : public testing::TestWithParam<const char*> {
 protected:
  static const gpu::Device& emulator() { return *open_emulator(GetParam()); }

  // On floats from 0 up, which are both its input and its output.
  static std::vector<float> run_text(const std::string& text, const std::string& entry, size_t buffers,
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

  static std::vector<float> run_body(const std::string& body, std::vector<int32_t> params = {0},
                                     int group_size = kGroup) {
    return run_text(
        fmt::format("#define GROUP_SIZE {}\n{}struct P {{ int n; }};\nKERNEL(k, GLOBAL float* x, PARAMS(P) p) {{ {} }}",
                    kGroup, emulator().prelude(), body),
        "k", 1, std::move(params), group_size);
  }
};

INSTANTIATE_TEST_SUITE_P(Both, Emulator, testing::Values("cuda-emulated", "metal-emulated"));

TEST_P(Emulator, ShufflesStayWithinAWarp) {
  const std::vector<float> sums = run_body("x[LOCAL_ID] = subgroup_sum(x[LOCAL_ID]);");
  EXPECT_EQ(sums[5], 31 * 32 / 2);
  EXPECT_EQ(sums[40], 31 * 32 / 2 + 32 * 32);
}

TEST_P(Emulator, CatchesABarrierThatIsRemovedFromARealKernel) {
  const std::string text = gpu::source_text({"transpose", kGroup, {{"ELEMENT", "uint"}}}, emulator().prelude(), true);
  EXPECT_EQ(run_text(text, "transpose", 2, {16, 16})[1], 16);
  std::string broken = text;
  broken.erase(broken.rfind("group_barrier();"), 16);
  EXPECT_THAT([&] { run_text(broken, "transpose", 2, {16, 16}); }, fails_with("transpose", "race in local memory"));
}

TEST_P(Emulator, CatchesEachKindOfFault) {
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

// It changes one piece of a kernel's text before it compiles it.
class MutatingDevice final : public gpu::ForwardingDevice {
 public:
  MutatingDevice(const char* backend, std::string from, std::string to)
      : ForwardingDevice(open_emulator(backend)), from_(std::move(from)), to_(std::move(to)) {}

  std::shared_ptr<const gpu::Code> compile(const std::string& text, const std::string& entry) const override {
    const size_t place = text.rfind(from_);
    if (place == std::string::npos) return ForwardingDevice::compile(text, entry);
    return ForwardingDevice::compile(std::string(text).replace(place, from_.size(), to_), entry);
  }

 private:
  std::string from_;
  std::string to_;
};

// What the conformance harness says of a matrix unit's kernel on a layer.
std::string failures_of(const char* backend, const char* prefix, const char* from, const char* to) {
  using namespace conformance;  // NOLINT(google-build-using-namespace)
  std::string failures;
  DeviceSubject subject({false, [&](const std::string& message) { failures += message; }},
                        std::make_shared<MutatingDevice>(backend, from, to));
  const WithSettings settings(subject, {.is_likeliest_only = true, .prefix = prefix});
  const Layer layer = {"", {40, 512}, 20};
  const Weights weights = quantize(float_weights(layer, DType::float32, 1), {4, 32}, 1);
  try {
    subject.expect_right_layer(conv_case(layer, weights, 7), weights);
  } catch (const Error& error) {
    failures += error.what();
  }
  return failures;
}

TEST(Emulators, CatchMistakesInTheKernelsForMatrixUnits) {
  const struct {
    const char* backend;
    const char* prefix;
    const char* from;
    const char* to;
    const char* says;
  } mistakes[] = {
      // The fragments of A and of C in another order.
      {"cuda-emulated", "mma.", "first.x, first.y, second.x, second.y", "first.x, second.x, first.y, second.y",
       "element"},
      {"cuda-emulated", "mma.", "OPERAND)(even->z, odd->z, even->w,", "OPERAND)(even->z, even->w, odd->z,", "element"},
      {"cuda-emulated", "mma.", "cp_async_wait<STAGES - 2>", "cp_async_wait<STAGES - 1>", "race"},
      {"cuda-emulated", "mma.", "await_oldest_stage();\n      group_barrier();", "await_oldest_stage();", "race"},
      {"cuda-emulated", "wgmma.16x128", "(j ^ staged_row % 8)", "j", "element"},
      {"cuda-emulated", "wgmma.16x128", "cp_async_wait<STAGES_AHEAD - 1>", "cp_async_wait<STAGES_AHEAD>", "race"},
      {"cuda-emulated", "wgmma.16x128", "await_arrival(stages.arrivals + current, lap)",
       "await_arrival(stages.arrivals + current, lap ^ 1)", "wait"},
      {"metal-emulated", "simd.", "left, right[c], sums", "right[c], left, sums", "element"},
      {"metal-emulated", "simd.", "  group_barrier();\n  emit_staged(results", "  emit_staged(results", "race"},
      {"metal-emulated", "tensor.", "extents<int, CHUNK, GROUP_ROWS>", "extents<int, GROUP_ROWS, CHUNK>",
       "did not build"},
  };
  for (const auto& [backend, prefix, from, to, says] : mistakes)
    EXPECT_THAT(failures_of(backend, prefix, from, to), testing::HasSubstr(says)) << to;
  EXPECT_EQ(failures_of("cuda-emulated", "mma.", "no such text", ""), "");
  EXPECT_EQ(failures_of("metal-emulated", "simd.", "no such text", ""), "");
}

}  // namespace
}  // namespace nybble::test
