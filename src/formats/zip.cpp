#include "formats/zip.h"

#include <zip.h>

#include <array>
#include <memory>
#include <tuple>
#include <utility>

#include "base/atomic_file.h"
#include "base/memory.h"
#include "formats/bytes.h"

namespace nybble {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

Source buffer_source(std::span<const std::byte> bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  if (!source) throw std::bad_alloc();
  return source;
}

Archive open_archive(const Source& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  Archive archive(zip_open_from_source(source.get(), flags, &error), zip_discard);
  const bool has_no_directory = zip_error_code_zip(&error) == ZIP_ER_NOZIP;
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (!archive && has_no_directory) fail_truncated("the list of contents at the end of the archive is missing");
  if (!archive) fail_damaged(reason);
  zip_source_keep(source.get());
  return archive;
}

Blob read_member(zip_t* archive, const zip_stat_t& member, size_t archive_size) {
  if (member.encryption_method != ZIP_EM_NONE ||
      (member.comp_method != ZIP_CM_STORE && member.comp_method != ZIP_CM_DEFLATE))
    fail(
        "it is encrypted, or compressed in a way that is not supported. Save it with np.savez or np.savez_compressed.");
  if (member.comp_size > archive_size || member.size / kBestDeflateRatio > member.comp_size)
    fail_damaged(fmt::format("it is too small for the {} bytes that it claims to hold", member.size));
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, member.index, 0), zip_fclose);
  if (!file) fail_damaged(zip_strerror(archive));
  const std::shared_ptr<std::byte> memory = allocate(member.size);
  // The checksum is checked by a read at the end.
  std::byte past_end{};
  if (std::cmp_not_equal(zip_fread(file.get(), memory.get(), member.size), member.size) ||
      zip_fread(file.get(), &past_end, 1) != 0) {
    const bool is_checksum = zip_error_code_zip(zip_file_get_error(file.get())) == ZIP_ER_CRC;
    fail_damaged(is_checksum ? "its checksum is wrong" : "its data does not unpack");
  }
  return {member.name, {memory.get(), member.size}, memory};
}

bool add_member(zip_t* archive, const ZipMember& member) {
  constexpr zip_uint16_t kEarliestDate = 1 << 5 | 1;  // 1 January 1980
  const auto fragment = [](const void* data, size_t size) {
    return zip_buffer_fragment_t{static_cast<zip_uint8_t*>(const_cast<void*>(data)), size};
  };
  const std::array parts = {fragment(member.header.data(), member.header.size()),
                            fragment(member.body.data(), member.body.size())};
  Source source(zip_source_buffer_fragment(archive, parts.data(), parts.size(), 0), zip_source_free);
  const zip_int64_t index = source ? zip_file_add(archive, member.name.c_str(), source.get(), 0) : -1;
  if (index < 0) return false;
  zip_source_keep(source.get());
  return zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, kEarliestDate, 0) == 0;
}

}  // namespace

std::vector<Blob> read_zip(const Blob& archive) {
  const Archive zip = open_archive(buffer_source(archive.bytes), ZIP_RDONLY);
  std::vector<Blob> members;
  for (zip_int64_t index = 0; index < zip_get_num_entries(zip.get(), 0); ++index) {
    zip_stat_t member;
    if (zip_stat_index(zip.get(), index, ZIP_FL_ENC_RAW, &member) != 0) fail_damaged(zip_strerror(zip.get()));
    members.push_back(
        in_context(printable(member.name), [&] { return read_member(zip.get(), member, archive.bytes.size()); }));
  }
  return members;
}

// libzip seeks as it writes, and the path may be a pipe, so the archive is made in memory.
void write_zip(const std::filesystem::path& path, std::span<const ZipMember> members) {
  AtomicFile file(path);
  const Source buffer = buffer_source({});
  Archive archive = open_archive(buffer, ZIP_TRUNCATE);
  const auto require = [&](bool holds) {
    if (!holds)
      fail("{}: the archive cannot be made: {}. Free some memory.", path.string(), zip_strerror(archive.get()));
  };
  for (const ZipMember& member : members) {
    if (member.name.size() > UINT16_MAX)
      fail("a name of {} bytes is too long for a zip archive. Shorten it.", member.name.size());
    require(add_member(archive.get(), member));
  }
  require(zip_close(archive.get()) == 0);
  std::ignore = archive.release();

  // libzip writes nothing for no members, but NumPy needs the end record.
  if (members.empty()) file.write(std::string("PK\x05\x06").append(18, '\0'));
  std::vector<std::byte> piece(size_t{1} << 20);
  zip_source_open(buffer.get());
  for (zip_int64_t count = 0; (count = zip_source_read(buffer.get(), piece.data(), piece.size())) > 0;)
    file.write(std::span(piece).first(count));
  file.commit();
}

}  // namespace nybble
