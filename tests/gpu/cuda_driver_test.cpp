// The CUDA driver's host code, on a fake libcuda and the real NVRTC.
#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <thread>

#include "gpu/code_library.h"
#include "gpu/drivers/cuda/driver.h"
#include "gpu/drivers/cuda/nvrtc_files.h"
#include "gpu/fake_cuda/control.h"
#include "support/files.h"

namespace nybble::test {
namespace {

using fake_cuda::control;
using gpu::Region;
using testing::ElementsAre;
using testing::IsEmpty;

class FakeCuda : public testing::Test {
 protected:
  void SetUp() override {
    Dl_info library = {};
    dladdr(reinterpret_cast<void*>(&control), &library);
    setenv("NYBBLE_CUDA_LIBRARY", library.dli_fname, 1);
    control() = {.pointer_count = 1};
    device_ = gpu::cuda::open_device(0);
  }

  void TearDown() override {
    EXPECT_THAT(control().misuses, IsEmpty());
    EXPECT_EQ(control().live_handles, 0);
    EXPECT_EQ(control().pushed_contexts, 0);
  }

  std::shared_ptr<const gpu::Code> iota() const {
    return device_->compile(gpu::source_text({"iota", 64}, device_->prelude(), true), "iota");
  }

  // Which of three replays come from a graph.
  static std::vector<bool> replay_thrice(gpu::Queue& queue, gpu::Recording& recording) {
    control().launches.clear();
    for (int i = 0; i < 3; ++i) recording.replay();
    queue.finish();
    std::vector<bool> from_graph;
    from_graph.reserve(control().launches.size());
    for (const fake_cuda::Launch& launch : control().launches) from_graph.push_back(launch.is_from_graph);
    return from_graph;
  }

  std::shared_ptr<const gpu::Device> device_;
};

TEST(NvrtcFiles, AreLookedForInAToolkitAndAmongPipsPackagesNewestFirst) {
  const TemporaryFolder environment;
  const std::filesystem::path packages = environment.path() / "lib/python3.12/site-packages/nvidia";
  for (const char* name : {"cu13", "cuda_nvrtc"}) std::filesystem::create_directories(packages / name);
  setenv("VIRTUAL_ENV", environment.path().c_str(), 1);
  setenv("CUDA_HOME", "/toolkit", 1);
  const std::vector<std::string> names = gpu::cuda::nvrtc_candidates(13);
  unsetenv("VIRTUAL_ENV");
  unsetenv("CUDA_HOME");
  const std::vector<std::string> in_order = {"libnvrtc.so.13", "/toolkit/lib64/libnvrtc.so.13",
                                             packages / "cu13/lib/libnvrtc.so.13", "libnvrtc.so.12",
                                             packages / "cuda_nvrtc/lib/libnvrtc.so.12"};
  auto next = names.begin();
  for (const std::string& name : in_order) ASSERT_NE(next = std::find(next, names.end(), name), names.end()) << name;
  EXPECT_THAT(gpu::cuda::nvrtc_candidates(12), testing::Each(testing::EndsWith(".12")));
}

TEST_F(FakeCuda, DescribesItsDeviceAndRefusesAnOldOne) {
  const gpu::DeviceInfo& info = device_->info();
  EXPECT_EQ(info.name, "Fake GPU");
  EXPECT_THAT(info.driver, testing::ContainsRegex("sm_86, CUDA 1.*NVRTC 1"));
  EXPECT_EQ(std::tuple(info.compute_units, info.largest_group, info.local_bytes, info.memory_bytes),
            std::tuple(28, 1024, 49152, int64_t{6} << 30));
  control().capability = 61;
  EXPECT_THAT(gpu::cuda::list_devices, fails_with("sm_75 or later"));
}

TEST_F(FakeCuda, SmallTransfersArePinnedAndAllArriveOnAnyThread) {
  std::jthread([this] {
    for (const size_t count : {size_t{1000}, size_t{2} << 20}) {
      std::vector<int32_t> sent(count);
      std::iota(sent.begin(), sent.end(), 1);
      std::vector<int32_t> received(count);
      const int64_t bytes = std::ssize(sent) * 4;
      const Region both = Region::whole(device_->allocate(2 * bytes));
      const std::unique_ptr<gpu::Queue> queue = device_->make_queue(false);
      queue->write(both.part(0, bytes), std::as_bytes(std::span(sent)).data());
      queue->copy(both.part(bytes, bytes), both.part(0, bytes));
      queue->read(std::as_writable_bytes(std::span(received)).data(), both.part(bytes, bytes));
      queue->finish();
      EXPECT_TRUE(received == sent);
      EXPECT_EQ(control().pageable_copies, count == 1000 ? 0 : 2);

      std::ranges::fill(received, 0);
      const Region shared = Region::whole(device_->share(std::as_bytes(std::span(sent)), nullptr));
      queue->read(std::as_writable_bytes(std::span(received)).data(), shared);
      queue->finish();
      EXPECT_TRUE(received == sent);
      control().pageable_copies = 0;
    }
  }).join();
}

TEST_F(FakeCuda, ARecordingBecomesAGraphAndFollowsItsArguments) {
  const Region memory = Region::whole(device_->allocate(1024));
  const std::unique_ptr<gpu::Queue> queue = device_->make_queue(false);
  const std::unique_ptr<gpu::Recording> recording = queue->make_recording(true);
  gpu::Call call = {device_->load(iota()->binary(), "iota"), 3, 64, {memory}, {7}};
  EXPECT_EQ(std::pair(call.code->largest_group(), call.code->local_bytes()), std::pair(512, int64_t{96}));
  recording->update({&call, 1});
  EXPECT_THAT(replay_thrice(*queue, *recording), ElementsAre(false, true, true));
  const fake_cuda::Launch first = control().launches.back();
  EXPECT_EQ(std::tuple(first.function, first.groups, first.group_size, first.first_parameter),
            std::tuple("kernel_iota", 3, 64, 7));

  recording->update({&call, 1});
  EXPECT_THAT(replay_thrice(*queue, *recording), ElementsAre(true, true, true));
  call.regions = {memory.part(256, 256)};
  recording->update({&call, 1});
  EXPECT_THAT(replay_thrice(*queue, *recording), ElementsAre(false, true, true));
  EXPECT_THAT(control().launches.back().pointers, ElementsAre(first.pointers.at(0) + 256));
  EXPECT_FLOAT_EQ(static_cast<float>(recording->time()), 0.002f);
}

TEST_F(FakeCuda, KernelsOverlapFromHopperOnAndMayTakeDynamicMemory) {
  for (const int capability : {89, 90}) {
    control().capability = capability;
    device_ = gpu::cuda::open_device(0);
    const gpu::Call call = {iota(), 1, 64, {Region::whole(device_->allocate(8))}, {1}, 100000};
    device_->make_queue(false)->run({&call, 1});
    EXPECT_EQ(control().launches.back().overlaps, capability == 90);
    EXPECT_EQ(control().most_dynamic_bytes, 101376 - 96);
  }
}

TEST_F(FakeCuda, WithoutRoomForAGraphOrPinnedMemoryTheWorkGoesOn) {
  const gpu::Call call = {iota(), 1, 64, {Region::whole(device_->allocate(8))}, {1}};
  for (const char* function : {"cuStreamBeginCapture", "cuStreamEndCapture", "cuGraphInstantiateWithFlags"}) {
    control().failing_function = function;
    const std::unique_ptr<gpu::Queue> queue = device_->make_queue(false);
    const std::unique_ptr<gpu::Recording> recording = queue->make_recording(true);
    recording->update({&call, 1});
    EXPECT_THAT(replay_thrice(*queue, *recording), ElementsAre(false, false, false)) << function;
  }
  control().failing_function = "cuMemAllocHost";
  const int64_t sent = 5;
  int64_t received = 0;
  const std::unique_ptr<gpu::Queue> queue = device_->make_queue(false);
  queue->write(call.regions[0], reinterpret_cast<const std::byte*>(&sent));
  queue->read(reinterpret_cast<std::byte*>(&received), call.regions[0]);
  queue->finish();
  EXPECT_EQ(received, sent);
}

TEST_F(FakeCuda, AnyOtherFailureIsADeviceErrorThatLeaksNothing) {
  const std::string binary = iota()->binary();
  for (const char* function : {"cuMemAlloc", "cuStreamCreate", "cuMemcpyHtoDAsync", "cuModuleLoadData",
                               "cuModuleGetFunction", "cuLaunchKernelEx", "cuStreamSynchronize"}) {
    control().failing_function = function;
    const auto use_everything = [&] {
      const Region weights = Region::whole(device_->share(std::as_bytes(std::span(binary)), nullptr));
      const gpu::Call call = {device_->load(binary, "iota"), 1, 64, {weights}, {1}};
      device_->make_queue(false)->run({&call, 1});
    };
    EXPECT_THAT(use_everything, testing::ThrowsMessage<DeviceError>(testing::HasSubstr("has no room"))) << function;
  }
  control().failing_function = "";
  EXPECT_THROW(device_->load("scribble", "iota"), DeviceError);
  EXPECT_THAT([this] { device_->compile("wibble x;", "x"); }, fails_with("x did not build", "wibble"));
}

TEST_F(FakeCuda, ADeviceThatIsNewerThanTheCompilerGetsPtx) {
  EXPECT_THAT(iota()->binary(), testing::StartsWith("\177ELF"));
  control().capability = 990;
  device_ = gpu::cuda::open_device(0);
  EXPECT_THAT(iota()->binary(), testing::HasSubstr(".entry kernel_iota"));
}

}  // namespace
}  // namespace nybble::test
