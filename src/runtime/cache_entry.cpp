#include "runtime/cache_entry.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <fstream>
#include <utility>

#include "base/memory.h"
#include "base/shape.h"
#include "base/thread_pool.h"
#include "formats/bytes.h"
#include "plan/verify.h"

namespace nybble::runtime {
namespace {

constexpr std::array<char, 8> kEntryMagic = {'N', 'Y', 'B', 'C', 'A', 'C', 'H', '2'};
constexpr size_t kLongestLabel = 4096;

// Other builds list this entry, so the magic must change with the header's layout.
struct EntryHeader {
  std::array<char, 8> magic = kEntryMagic;
  Digest key;
  uint32_t model_bytes = 0;
  uint32_t options_bytes = 0;
  uint64_t records_bytes = 0;
  uint64_t body_offset = 0;  // After the early weights.
  uint64_t weight_count = 0;

  uint64_t records_offset() const { return sizeof(EntryHeader) + uint64_t{model_bytes} + options_bytes; }
};
static_assert(std::has_unique_object_representations_v<EntryHeader>, "it is written as it lies in memory");

// Weights lie close together, so that one huge page can map many and none maps padding.
int64_t weight_offset(int64_t previous_end, int64_t bytes) {
  constexpr int64_t kPage = 4096;
  return round_up(previous_end, bytes >= 16 * kPage ? kPage : kAlignment);
}

// All of an entry but its checksum, as a list of the tensors that it is made of.
class EntryBody {
 public:
  void append(Tensor tensor) {
    const auto bytes = static_cast<int64_t>(tensor.byte_size());
    const int64_t offset = weight_offset(size_, bytes);
    size_ = offset + bytes;
    parts_.push_back({offset, size_, bytes, std::move(tensor)});
  }

  int64_t size() const { return size_; }

  // Each byte is taken once, by any thread. A tensor is freed after its last, so that the file's pages take its place
  // in the system's memory.
  void take(int64_t offset, std::span<std::byte> target) {
    const int64_t end = offset + std::ssize(target);
    int64_t filled = offset;
    auto part = std::ranges::upper_bound(parts_, offset, {}, &Part::offset) - 1;
    for (; part != parts_.end() && part->offset < end; ++part) {
      const int64_t first = std::max(part->offset, offset);
      const int64_t last = std::min(part->end, end);
      if (first >= last) continue;
      const std::span bytes(part->tensor->data() + (first - part->offset), last - first);
      std::memset(&target[filled - offset], 0, first - filled);
      std::memcpy(&target[first - offset], bytes.data(), bytes.size());
      release_mapped_pages(bytes);  // A constant may still lie in the model's own file.
      if (std::atomic_ref(part->bytes_left).fetch_sub(last - first) == last - first) part->tensor.reset();
      filled = last;
    }
    std::ranges::fill(target.subspan(filled - offset), std::byte{0});
  }

 private:
  struct Part {
    int64_t offset;
    int64_t end;
    int64_t bytes_left;
    std::optional<Tensor> tensor;
  };

  std::vector<Part> parts_;
  int64_t size_ = 0;
};

// A write of one whole, aligned huge page lets the system cache it as one, and later map it as one.
void write_with_checksum(EntryBody& body, const NewCacheFile& file, int64_t start, int threads) {
  // Writes to one file take turns, so another thread can only prepare the next.
  const int writers = std::min(threads, 2);
  std::vector<std::shared_ptr<std::byte>> buffers(writers);
  std::vector<Digest> digests(divide_up(body.size(), kDigestPiece));
  parallel_for(writers, std::ssize(digests), [&](int64_t index, int slot) {
    if (!buffers[slot]) buffers[slot] = allocate(std::min(kDigestPiece, body.size()));
    const int64_t offset = index * kDigestPiece;
    const std::span<std::byte> piece(buffers[slot].get(), std::min(kDigestPiece, body.size() - offset));
    body.take(offset, piece);
    digests[index] = digest_of(piece);
    file.write(start + offset, piece);
  });
  const Digest checksum = digest_of(std::as_bytes(std::span(digests)));
  file.write(start + body.size(), std::as_bytes(std::span(&checksum, 1)));
}

Blob map_entry_file(const std::filesystem::path& path) {
  Blob file = map_file(path);
#ifdef MADV_HUGEPAGE
  madvise(const_cast<std::byte*>(file.bytes.data()), file.bytes.size(), MADV_HUGEPAGE);
#endif
  return file;
}

// With its checksum.
std::string_view body_of(const Blob& file) {
  const uint64_t offset = number_at<EntryHeader>(file.text(), 0, "its header").body_offset;
  return slice(file.text(), offset, file.bytes.size() - offset, "its plan");
}

CompiledModel open_entry(const Blob& file, Backends backends) {
  const std::string_view body = body_of(file);
  const auto header = number_at<EntryHeader>(body, 0, "its header");
  const std::string_view records = slice(body, header.records_offset(), header.records_bytes, "its plan");
  uint64_t next_place = header.records_offset() + records.size();
  auto end = static_cast<int64_t>(next_place + header.weight_count * sizeof(uint64_t));
  CompiledModel model = deserialize(records, [&](DType dtype, const Shape& shape) {
    const int64_t bytes = element_count(shape) * static_cast<int64_t>(size_of(dtype));
    const auto early =
        number_at<uint64_t>(body, std::exchange(next_place, next_place + sizeof(uint64_t)), "a weight's place");
    if (early != 0) return view_of(file, slice(file.text(), early, bytes, "a weight"), dtype, shape);
    const int64_t offset = weight_offset(end, bytes);
    end = offset + bytes;
    return view_of(file, slice(body, offset, bytes, "a weight"), dtype, shape);
  });
  verify(model.program, backends);
  return model;
}

}  // namespace

std::optional<EntryLabel> read_entry_label(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  EntryHeader header;
  if (!file.read(reinterpret_cast<char*>(&header), sizeof header) || header.magic != kEntryMagic ||
      header.model_bytes > kLongestLabel || header.options_bytes > kLongestLabel) {
    return std::nullopt;
  }
  EntryLabel label = {std::string(header.model_bytes, '\0'), std::string(header.options_bytes, '\0')};
  file.read(label.model.data(), header.model_bytes).read(label.options.data(), header.options_bytes);
  return file ? std::optional(label) : std::nullopt;
}

CacheEntry::CacheEntry(Cache cache, std::string_view key, Backends backends, int threads, int64_t held_bytes)
    : cache_(std::move(cache)),
      key_(Cache::full_key(key)),
      path_(cache_file_path(cache_.folder(), key_, CacheFile::Kind::model)),
      backends_(backends),
      threads_(threads),
      room_in_memory_(held_bytes) {}

std::optional<CompiledModel> CacheEntry::read() try {
  if (!trusted_cache_file(path_)) return std::nullopt;
  const Blob file = map_entry_file(path_);
  if (number_at<EntryHeader>(file.text(), 0, "its header").magic != kEntryMagic) return std::nullopt;
  const std::string_view body = body_of(file);
  if (number_at<EntryHeader>(body, 0, "its header").key != key_) return std::nullopt;
  const size_t checked = body.size() - sizeof(Digest);
  const Digest checksum = digest_in_pieces(std::as_bytes(std::span(body)).first(checked), threads_, MappedPages::keep);
  if (checksum != number_at<Digest>(body, checked, "its checksum")) return std::nullopt;
  CompiledModel model = open_entry(file, backends_);
  cache_.note_use(path_);
  bytes_ = std::ssize(file.bytes);
  return model;
} catch (const Error&) {
  return std::nullopt;
}

Tensor CacheEntry::put_away(Tensor weight) {
  const auto bytes = static_cast<int64_t>(weight.byte_size());
  if (bytes <= room_in_memory_) {
    room_in_memory_ -= bytes;
    return weight;
  }
  // The first huge page is left for the header.
  constexpr int64_t kLargestPage = 64 << 10;
  const int64_t offset =
      round_up(std::max(early_end_, kDigestPiece), bytes >= 16 * kDigestPiece ? kDigestPiece : kLargestPage);
  try {
    cache_.require_disk_space(offset + bytes, bytes);
    if (!file_) file_.emplace(path_, 0);
    file_->write(offset, {weight.data(), weight.byte_size()});
    const std::shared_ptr<const void> mapped = file_->map(offset, bytes);
    weight = Tensor::borrow(weight.dtype(), weight.shape(), mapped.get(), mapped);
  } catch (const Error&) {
    return weight;  // `write` meets the same cause, and reports it.
  }
  early_offsets_.try_emplace(weight.data(), offset, weight);
  early_end_ = offset + bytes;
  return weight;
}

void CacheEntry::write(std::optional<CompiledModel>& model, const EntryLabel& label) {
  Serialized serialized = serialize(model.value());
  std::vector<uint64_t> places;
  for (const Tensor& tensor : serialized.tensors) {
    const auto early = early_offsets_.find(tensor.data());
    places.push_back(early != early_offsets_.end() ? early->second.first : 0);
  }
  const std::string name = label.model.substr(0, kLongestLabel);
  const std::string options = label.options.substr(0, kLongestLabel);
  const int64_t body_offset = round_up(early_end_, kDigestPiece);
  const EntryHeader header = {.key = key_,
                              .model_bytes = static_cast<uint32_t>(name.size()),
                              .options_bytes = static_cast<uint32_t>(options.size()),
                              .records_bytes = serialized.records.size(),
                              .body_offset = static_cast<uint64_t>(body_offset),
                              .weight_count = places.size()};
  std::string head =
      std::string(reinterpret_cast<const char*>(&header), sizeof header) + name + options + serialized.records;
  head.append(reinterpret_cast<const char*>(places.data()), places.size() * sizeof(uint64_t));
  EntryBody body;
  body.append(Tensor::borrow(DType::uint8, {std::ssize(head)}, static_cast<const void*>(head.data())));
  for (size_t index = 0; index < places.size(); ++index) {
    if (places[index] == 0) body.append(std::move(serialized.tensors[index]));
  }

  bytes_ = body_offset + body.size() + int64_t{sizeof(Digest)};
  cache_.make_room(bytes_, early_end_);
  if (body_offset == 0) file_.emplace(path_, bytes_);
  NewCacheFile& file = file_.value();
  model.reset();
  write_with_checksum(body, file, body_offset, threads_);
  if (body_offset != 0) {
    file.write(0, std::as_bytes(std::span(head)).first(header.records_offset()));
    file.wait_for_disk();
  }
  model = open_entry(map_entry_file(file.temporary_path()), backends_);
  if (file.commit_if_absent()) return;
  // Processes that compiled the model at the same time all map the first one's entry, and so share its pages.
  if (std::optional<CompiledModel> earlier = read()) {
    model = std::move(earlier);
  } else {
    file.commit();
  }
}

}  // namespace nybble::runtime
