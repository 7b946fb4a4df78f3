// Packing on the host and on the device.
#include "conformance/layers.h"
#include "conformance/random_blocks.h"
#include "gpu/device_packing.h"
#include "gpu/harness.h"
#include "quant/quantize.h"
#include "support/packed_sizes.h"

namespace nybble::test {
namespace {

std::vector<Weights> weights_of_every_format() {
  const Layer conv = {"", {1, 3, 3, 37}, 45, window({3, 1})};
  std::vector<Weights> all;
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16})
    all.push_back(float_weights(conv, dtype, 1));
  for (const int bits : kCodeWidths) {
    all.push_back(quantize(all[0], {bits, bits == 5 ? kWholeRow : 16, bits == 3}, 1));
    all.push_back(imported_weights({70, 1, 72}, bits, 32, bits != 4, 1));
  }
  for (const BlockType& type : block_types()) {
    if (type.has_plain_codes) all.push_back(random_blocks(type, {35, 1, 512}, 1));  // The host packs the others.
  }
  all.push_back(two_level_weights({"", {1, 576}, 35}, 4, 1));
  return all;
}

TEST(GpuPacking, TheDeviceGivesTheHostsBytes) {
  const gpu::BulkPacker on_device = gpu::device_packer(gpu_backend().device(), gpu_backend().library());
  int turn = 0;
  for (const Weights& weights : weights_of_every_format()) {
    if (++turn % 6 != 0 && is_sample_run()) continue;
    SCOPED_TRACE(weights.format.text());
    // Panel by panel, as a large matrix goes in batches.
    const auto by_panels = [&](const Weights& source, const gpu::WeightLayout& layout, int64_t first,
                               std::span<uint32_t> target) {
      const int64_t words = layout.panel_bytes() / 4;
      for (int64_t i = 0; i * words < std::ssize(target); ++i)
        EXPECT_TRUE(on_device(source, layout, first + i, target.subspan(i * words, words)));
      return true;
    };
    const Tensor want = gpu::pack_weights(weights, 1, Precision::normal, 1).memory;
    const Tensor got = gpu::pack_weights(weights, 1, Precision::normal, 1, by_panels).memory;
    EXPECT_TRUE(std::ranges::equal(got.values<uint32_t>(), want.values<uint32_t>()));
  }
}

TEST(GpuPacking, GgufBlocksStayAtAboutTheirStoredSize) {
  for (const BlockType& type : block_types()) {
    const Weights weights = random_blocks(type, {32, 1, 2048}, 1);
    const size_t packed = gpu::pack_weights(weights, 1, Precision::normal, 1).memory.byte_size();
    // Q3_K grows most: its 110 bytes become 116, with whole bytes for its multiples and a whole word for its scale.
    EXPECT_LE(packed * 100, weights.data.byte_size() * most_packed_percent(type, 106, false)) << type.name;
  }
}

}  // namespace
}  // namespace nybble::test
