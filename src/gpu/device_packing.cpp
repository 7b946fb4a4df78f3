#include "gpu/device_packing.h"

#include <algorithm>
#include <bit>

#include "gpu/recipes/pack_floats.h"

namespace nybble::gpu {
namespace {

// Where a type of block keeps its codes. Its reader is shown one bit at a time, so no type needs a kernel of its own.
struct BlockFields {
  std::vector<int32_t> starts;  // As `fields` in kernels/pack_codes.cl.
  int flips = 0;

  explicit BlockFields(const BlockType& type) : starts(size_t{2} * type.weights) {
    std::vector<uint8_t> block(type.bytes);
    std::vector<uint8_t> codes(type.weights);
    type.read_codes(block.data(), codes.data());
    flips = codes[0];
    for (int bit = 0; bit < 8 * type.bytes; ++bit) {
      block[bit / 8] = 1 << bit % 8;
      type.read_codes(block.data(), codes.data());
      block[bit / 8] = 0;
      for (int i = 0; i < type.weights; ++i) {
        if ((codes[i] ^ flips) == 1) starts[i] = bit;
        if ((codes[i] ^ flips) == 1 << low_plane_bits(type.bits)) starts[type.weights + i] = bit;
      }
    }
  }
};

Region device_copy(const Device& device, std::span<const std::byte> bytes) {
  return Region::whole(device.share(bytes, nullptr));
}

bool pack_on_device(const Device& device, CodeLibrary& library, const Weights& weights, const WeightLayout& layout,
                    int64_t first_panel, std::span<uint32_t> target) {
  const WeightFormat& format = layout.format;
  if (!format.is_coded() &&
      (format.code.dtype != weights.format.code.dtype || weights.row_stride < format.shape.depth()))
    return false;
  if (weights.blocks != nullptr && !weights.blocks->has_plain_codes) return false;
  const int64_t row_bits =
      weights.row_stride * (format.is_coded() ? 1 : 8 * static_cast<int64_t>(size_of(format.code.dtype)));
  const int64_t panels = std::ssize(target) * 4 / layout.panel_bytes();
  const int64_t rows = std::min(panels * kPanelRows, format.shape.rows - first_panel * kPanelRows);
  // A panel has a multiple of 8 rows, so it starts at a whole byte.
  const int64_t first_byte = first_panel * kPanelRows * row_bits / 8;
  const int64_t bytes =
      std::min(divide_up(rows * row_bits, 8), static_cast<int64_t>(weights.data.byte_size()) - first_byte);
  if (std::max<int64_t>(bytes, std::ssize(target) * 4) > device.info().largest_buffer || 8 * bytes > INT32_MAX)
    return false;

  PackParams params = pack_params(layout);
  params.panels = to_int(panels);
  params.rows = to_int(rows);
  params.row_stride = to_int(weights.row_stride);
  params.tap_stride = to_int(weights.tap_stride);
  params.channel_stride = to_int(weights.channel_stride);
  const int group_size = std::min(64, static_cast<int>(std::bit_floor<unsigned>(device.info().largest_group)));
  Source source = pack_floats_source(format.code.dtype, group_size);
  std::vector<Region> regions = {device_copy(device, {weights.data.data() + first_byte, static_cast<size_t>(bytes)})};
  const std::optional<BlockFields> fields =
      weights.blocks != nullptr ? std::optional(BlockFields(*weights.blocks)) : std::nullopt;
  if (format.is_coded()) {
    source = {"pack_codes", group_size, {{"BITS", std::to_string(format.code.bits)}}};
    regions.push_back(fields ? device_copy(device, std::as_bytes(std::span(fields->starts))) : Region());
  }
  if (fields) {
    source.constants["BLOCK_CODES"] = std::to_string(weights.blocks->weights);
    source.constants["BLOCK_BITS"] = std::to_string(8 * weights.blocks->bytes);
    source.constants["FLIPS"] = fmt::format("{}u", fields->flips);
  }
  regions.push_back(Region::whole(device.allocate(std::ssize(target) * 4)));

  const Call call = {library.get(source), divide_up(std::ssize(target), group_size), group_size, regions,
                     words_of(params)};
  if (call.code->largest_group() < group_size) return false;
  const std::unique_ptr<Queue> queue = device.make_queue(false);
  queue->run({&call, 1});
  queue->read(std::as_writable_bytes(target).data(), regions.back());
  queue->finish();
  return true;
}

}  // namespace

BulkPacker device_packer(const Device& device, CodeLibrary& library) {
  return [&](const Weights& weights, const WeightLayout& layout, int64_t first_panel, std::span<uint32_t> target) {
    try {
      return pack_on_device(device, library, weights, layout, first_panel, target);
    } catch (const DeviceError&) {
      return false;
    }
  };
}

}  // namespace nybble::gpu
