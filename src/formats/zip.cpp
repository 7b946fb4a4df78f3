#include "formats/zip.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <limits>
#include <memory>

#include "base/memory.h"
#include "formats/bytes.h"

namespace nybble {
namespace {

// The records of PKWARE's APPNOTE, section 4.3. A field of all ones defers to a 64-bit one in a zip64 record.
constexpr uint32_t kDeferred = 0xFFFFFFFF;
constexpr uint16_t kZip64Version = 45;
constexpr uint16_t kZip64ExtraId = 1;
constexpr uint16_t kEncryptedFlag = 1;
constexpr uint16_t kUtf8NameFlag = 1 << 11;
constexpr uint16_t kStored = 0;
constexpr uint16_t kDeflated = 8;

#pragma pack(push, 1)
struct Member {
  uint16_t version_needed = kZip64Version;
  uint16_t flags = kUtf8NameFlag;
  uint16_t method = kStored;
  uint16_t time = 0;
  uint16_t date = 1 << 5 | 1;  // 1 January 1980, the earliest: equal content gives equal files.
  uint32_t crc = 0;
  uint32_t packed_size = kDeferred;
  uint32_t size = kDeferred;
  uint16_t name_length = 0;
  uint16_t extra_length = 0;
};

struct LocalHeader {
  uint32_t signature = 0x04034B50;
  Member member;
};

struct DirectoryEntry {
  uint32_t signature = 0x02014B50;
  uint16_t version_made_by = kZip64Version;
  Member member;
  uint16_t comment_length = 0;
  uint16_t disk = 0;
  uint16_t internal_attributes = 0;
  uint32_t external_attributes = 0;
  uint32_t header_offset = kDeferred;
};

struct Zip64Sizes {
  uint16_t id = kZip64ExtraId;
  uint16_t length = 16;
  uint64_t size = 0;
  uint64_t packed_size = 0;
};

struct Zip64End {
  uint32_t signature = 0x06064B50;
  uint64_t rest_of_record = 44;
  uint16_t version_made_by = kZip64Version;
  uint16_t version_needed = kZip64Version;
  uint32_t disk = 0;
  uint32_t directory_disk = 0;
  uint64_t count_on_disk = 0;
  uint64_t count = 0;
  uint64_t directory_size = 0;
  uint64_t directory_offset = 0;
};

struct Zip64Locator {
  uint32_t signature = 0x07064B50;
  uint32_t disk = 0;
  uint64_t end_offset = 0;
  uint32_t disk_count = 1;
};

struct End {
  uint32_t signature = 0x06054B50;
  uint16_t disk = 0;
  uint16_t directory_disk = 0;
  uint16_t count_on_disk = 0;
  uint16_t count = 0;
  uint32_t directory_size = 0;
  uint32_t directory_offset = 0;
  uint16_t comment_length = 0;
};
#pragma pack(pop)
static_assert(sizeof(LocalHeader) == 30 && sizeof(DirectoryEntry) == 46 && sizeof(Zip64End) == 56 && sizeof(End) == 22);

template <class Record>
bool starts_record(std::string_view zip, uint64_t offset) {
  return number_at<uint32_t>(zip, offset, "a zip record") == Record().signature;
}

template <class Record>
Record record_at(std::string_view zip, uint64_t offset) {
  if (!starts_record<Record>(zip, offset)) fail_damaged(fmt::format("there is no zip record at offset {}", offset));
  return std::bit_cast<Record>(number_at<std::array<char, sizeof(Record)>>(zip, offset, "a zip record"));
}

template <class Record>
std::string bytes_of(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

uint32_t extend_crc(uint32_t crc, std::span<const std::byte> bytes) {
  // zlib takes a null pointer as a request to start again.
  return bytes.empty() ? crc : crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

struct Directory {
  uint64_t offset;
  uint64_t count;
};

Directory find_directory(std::string_view zip) {
  constexpr size_t kLongestComment = 0xFFFF;
  for (size_t comment = 0; comment <= kLongestComment && sizeof(End) + comment <= zip.size(); ++comment) {
    const size_t at = zip.size() - sizeof(End) - comment;
    if (!starts_record<End>(zip, at)) continue;
    const auto end = record_at<End>(zip, at);
    if (end.comment_length != comment) continue;
    if (at < sizeof(Zip64Locator) || !starts_record<Zip64Locator>(zip, at - sizeof(Zip64Locator))) {
      return {end.directory_offset, end.count};
    }
    const auto end64 = record_at<Zip64End>(zip, record_at<Zip64Locator>(zip, at - sizeof(Zip64Locator)).end_offset);
    return {end64.directory_offset, end64.count};
  }
  fail_truncated("the list of contents at the end of the archive is missing");
}

struct Extent {
  uint64_t size;
  uint64_t packed_size;
  uint64_t header_offset;
};

// `extra` is a run of (id, length, data). The zip64 one holds just the deferred numbers.
Extent extent_of(const DirectoryEntry& entry, std::string_view extra) {
  Extent extent{entry.member.size, entry.member.packed_size, entry.header_offset};
  constexpr std::string_view kWhat = "a zip record";
  while (extra.size() >= 4) {
    const std::string_view data = slice(extra, 4, number_at<uint16_t>(extra, 2, kWhat), kWhat);
    if (number_at<uint16_t>(extra, 0, kWhat) == kZip64ExtraId) {
      size_t next = 0;
      for (uint64_t* number : {&extent.size, &extent.packed_size, &extent.header_offset}) {
        if (*number == kDeferred) *number = number_at<uint64_t>(data, sizeof(uint64_t) * next++, kWhat);
      }
    }
    extra.remove_prefix(4 + data.size());
  }
  return extent;
}

Blob inflated(std::string_view packed, uint64_t size) {
  if (size / kBestDeflateRatio > packed.size()) {
    fail_damaged(fmt::format("it is too small for the {} bytes that it claims to hold", size));
  }
  const std::shared_ptr<std::byte> memory = allocate(size);
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(packed.data()),
                  .next_out = reinterpret_cast<Bytef*>(memory.get())};
  int status = inflateInit2(&stream, -MAX_WBITS);
  while (status == Z_OK) {
    constexpr uint64_t kMostAtOnce = std::numeric_limits<uInt>::max();
    stream.avail_in = std::min<uint64_t>(packed.size() - stream.total_in, kMostAtOnce);
    stream.avail_out = std::min<uint64_t>(size - stream.total_out, kMostAtOnce);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  const bool is_whole = status == Z_STREAM_END && stream.total_out == size;
  inflateEnd(&stream);
  if (!is_whole) fail_damaged("its compressed data does not unpack");
  return {.bytes = {memory.get(), size}, .owner = memory};
}

Blob read_member(const Blob& archive, const Member member, const Extent& extent) {
  if ((member.flags & kEncryptedFlag) != 0 || (member.method != kStored && member.method != kDeflated)) {
    fail(
        "it is encrypted, or compressed in a way that is not supported. Save it with np.savez or np.savez_compressed.");
  }
  const Member local = record_at<LocalHeader>(archive.text(), extent.header_offset).member;
  const uint64_t start = extent.header_offset + sizeof(LocalHeader) + local.name_length + local.extra_length;
  const std::string_view packed = slice(archive.text(), start, extent.packed_size, "this member");
  Blob content = member.method == kDeflated ? inflated(packed, extent.size)
                                            : Blob{.bytes = std::as_bytes(std::span(packed)), .owner = archive.owner};
  if (extend_crc(0, content.bytes) != member.crc) fail_damaged("its checksum is wrong");
  return content;
}

}  // namespace

std::vector<Blob> read_zip(const Blob& archive) {
  const std::string_view zip = archive.text();
  auto [at, count] = find_directory(zip);
  if (count > zip.size() / sizeof(DirectoryEntry)) fail_damaged(fmt::format("it is too small for {} members", count));
  std::vector<Blob> members;
  while (members.size() < count) {
    const auto entry = record_at<DirectoryEntry>(zip, at);
    at += sizeof entry;
    const std::string_view name = slice(zip, at, entry.member.name_length, "a member's name");
    const std::string_view extra = slice(zip, at + name.size(), entry.member.extra_length, "a zip record");
    at += name.size() + extra.size() + entry.comment_length;
    members.push_back(
        in_context(printable(name), [&] { return read_member(archive, entry.member, extent_of(entry, extra)); }));
    members.back().name = name;
  }
  return members;
}

void ZipWriter::add(std::string_view name, std::initializer_list<std::span<const std::byte>> parts) {
  if (name.size() > std::numeric_limits<uint16_t>::max()) {
    fail("a name of {} bytes is too long for a zip archive. Shorten it.", name.size());
  }
  Member member{.name_length = static_cast<uint16_t>(name.size()), .extra_length = sizeof(Zip64Sizes)};
  Zip64Sizes sizes;
  for (const auto part : parts) {
    member.crc = extend_crc(member.crc, part);
    sizes.size += part.size();
  }
  sizes.packed_size = sizes.size;
  const std::string header = bytes_of(LocalHeader{.member = member}).append(name) + bytes_of(sizes);
  file_.write(header);
  for (const auto part : parts) file_.write(part);

  // The directory's copy adds the header's offset.
  member.extra_length += sizeof written_;
  sizes.length += sizeof written_;
  directory_ += bytes_of(DirectoryEntry{.member = member}).append(name) + bytes_of(sizes) + bytes_of(written_);
  written_ += header.size() + sizes.size;
  ++count_;
}

void ZipWriter::commit() {
  file_.write(directory_);
  // NumPy knows an empty archive by its starting with the plain end record.
  if (count_ != 0) {
    file_.write(bytes_of(Zip64End{
        .count_on_disk = count_, .count = count_, .directory_size = directory_.size(), .directory_offset = written_}));
    file_.write(bytes_of(Zip64Locator{.end_offset = written_ + directory_.size()}));
  }
  const auto count = static_cast<uint16_t>(std::min<uint64_t>(count_, 0xFFFF));
  const auto narrowed = [](uint64_t number) { return static_cast<uint32_t>(std::min<uint64_t>(number, kDeferred)); };
  file_.write(bytes_of(End{.count_on_disk = count,
                           .count = count,
                           .directory_size = narrowed(directory_.size()),
                           .directory_offset = narrowed(written_)}));
  file_.commit();
}

}  // namespace nybble
