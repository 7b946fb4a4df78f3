// The Metal driver's host code, on the emulator's bridge.
#include <fmt/core.h>

#include <cstring>

#include "base/mapped_file.h"
#include "gpu/drivers/emulated/driver.h"
#include "gpu/drivers/metal/driver.h"
#include "gpu/drivers/metal/objects.h"
#include "support/files.h"

namespace nybble::test {
namespace {

namespace metal = gpu::metal;
using metal::Family;

// It counts command buffers, and fails when it is told to.
class WatchedBridge final : public metal::Bridge {
 public:
  metal::Facts facts() const override { return inner_->facts(); }
  bool supports(Family family) const override { return inner_->supports(family); }
  metal::Buffer make_buffer(int64_t bytes) const override {
    return refuses ? metal::Buffer() : inner_->make_buffer(bytes);
  }
  metal::Buffer wrap_pages(std::span<const std::byte> pages) const override {
    return refuses_pages ? metal::Buffer() : inner_->wrap_pages(pages);
  }
  metal::Pipeline make_pipeline(const std::string& text, const std::string& function,
                                metal::Language language) const override {
    return inner_->make_pipeline(text, function, language);
  }
  metal::Handle make_queue() const override { return inner_->make_queue(); }
  metal::Outcome run(void* queue, std::span<const metal::Batch> batches) const override {
    command_buffers += static_cast<int>(batches.size());
    return refuses ? metal::Outcome{.failure = "Insufficient Memory"} : inner_->run(queue, batches);
  }

  bool refuses = false;
  bool refuses_pages = false;
  mutable int command_buffers = 0;

 private:
  std::shared_ptr<const metal::Bridge> inner_ = gpu::emulated::make_metal_bridge({Family::apple7});
};

class MetalDriver : public testing::Test {
 protected:
  // y[0] += x[0]. Nothing is behind `unused`.
  gpu::Call adding_call(const gpu::Region& x, const gpu::Region& y) const {
    const std::string text = fmt::format(
        "#define GROUP_SIZE 1\n{}struct P {{ int n; }};\n"
        "KERNEL(add, GLOBAL const int* x, GLOBAL int* unused, GLOBAL int* y, PARAMS(P) p) {{ y[0] += x[0]; }}",
        device->prelude());
    return {device->compile(text, "add"), 1, 1, {x, {}, y}, {0}};
  }

  std::shared_ptr<WatchedBridge> bridge = std::make_shared<WatchedBridge>();
  std::shared_ptr<const gpu::Device> device = metal::make_device(bridge, metal::describe(*bridge));
};

TEST_F(MetalDriver, FamiliesDecideTheKernels) {
  const auto features = [](std::vector<Family> families) {
    const gpu::DeviceInfo info = metal::describe(*gpu::emulated::make_metal_bridge(std::move(families)));
    return std::vector{info.has_subgroups, info.has_warps, info.has_simd_matrices, info.has_tensor_operations};
  };
  EXPECT_THAT(features({}), testing::ElementsAre(false, false, false, false));
  EXPECT_THAT(features({Family::metal3}), testing::ElementsAre(true, false, false, false));
  EXPECT_THAT(features({Family::apple7, Family::metal4}), testing::ElementsAre(true, true, true, false));
  EXPECT_THAT(features({Family::apple7, Family::apple10, Family::metal4}),
              testing::ElementsAre(true, true, true, true));
}

TEST_F(MetalDriver, WrapsMappedWeightsAndCutsOnlyALongRunIntoCommandBuffers) {
  constexpr size_t kStart = 4096 + 64;
  std::string contents(1 << 20, '\0');
  contents[kStart] = 5;
  const TemporaryFolder folder;
  Blob file = map_file(folder.write("weights", contents));
  const std::span<const std::byte> part = file.bytes.subspan(kStart, 300'000);
  const gpu::Region weights = gpu::Region::whole(device->share(part, std::move(file.owner)));
  EXPECT_EQ(metal::SharedMemory::address_of(weights), part.data());

  const gpu::Region y = gpu::Region::whole(device->allocate(4));
  const std::unique_ptr<gpu::Queue> queue = device->make_queue(false);
  const std::unique_ptr<gpu::Recording> recording = queue->make_recording(true);
  recording->update(std::vector(2, adding_call(weights, y)));
  int sum = 1;
  queue->write(y, reinterpret_cast<const std::byte*>(&sum));
  recording->replay();
  recording->replay();
  queue->read(reinterpret_cast<std::byte*>(&sum), y);
  queue->finish();
  EXPECT_EQ(sum, 21);
  EXPECT_EQ(bridge->command_buffers, 1);

  queue->run(std::vector(100, adding_call(weights, y)));
  queue->read(reinterpret_cast<std::byte*>(&sum), y);
  EXPECT_EQ(sum, 521);
  EXPECT_EQ(bridge->command_buffers, 1 + 4);
}

TEST_F(MetalDriver, CopiesWhatItCannotWrap) {
  const Tensor block = Tensor::zeros(DType::uint8, {1 << 20});
  std::memset(block.mutable_data(), 7, block.byte_size());
  const auto is_copied = [&](size_t start, size_t count) {
    const std::byte* const copy = block.data() + start;
    const auto shared = gpu::Region::whole(device->share({copy, count}, std::make_shared<Tensor>(block)));
    EXPECT_EQ(std::memcmp(metal::SharedMemory::address_of(shared), copy, count), 0);
    return metal::SharedMemory::address_of(shared) != copy;
  };
  EXPECT_FALSE(is_copied(16, 500'000));
  EXPECT_TRUE(is_copied(4, 500'000));
  EXPECT_TRUE(is_copied(0, 1000));
  bridge->refuses_pages = true;
  EXPECT_TRUE(is_copied(0, 500'000));
}

TEST_F(MetalDriver, FailuresAreErrorsAndTheQueueGoesOn) {
  const gpu::Region y = gpu::Region::whole(device->allocate(4));
  const std::vector calls = {adding_call(y, y)};
  const std::unique_ptr<gpu::Queue> queue = device->make_queue(false);
  bridge->refuses = true;
  EXPECT_THAT([&] { device->allocate(1024); }, fails_with("no room"));
  EXPECT_THAT([&] { queue->run(calls); }, fails_with("Insufficient Memory"));
  EXPECT_THAT([&] { device->compile("", "tensor_tiles"); }, fails_with("did not build", "Metal 4"));
  bridge->refuses = false;
  queue->run(calls);
  int doubled = 0;
  queue->read(reinterpret_cast<std::byte*>(&doubled), y);
  EXPECT_EQ(doubled, -2);
}

}  // namespace
}  // namespace nybble::test
