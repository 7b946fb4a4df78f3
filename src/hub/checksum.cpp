#include "hub/checksum.h"

#include <fmt/format.h>

#ifdef __APPLE__
#include <CommonCrypto/CommonDigest.h>
#else
#include <openssl/evp.h>
#endif

#include <array>
#include <memory>
#include <string>

#include "base/cancellation.h"
#include "base/error.h"
#include "formats/text.h"

namespace nybble {
namespace {

constexpr size_t kSha1Bytes = 20;
constexpr size_t kSha256Bytes = 32;
using ShaBytes = std::array<unsigned char, kSha256Bytes>;

// SHA-1 or SHA-256, by the size of the digest, from the library that libcurl uses for TLS.
#ifdef __APPLE__
class Sha {
 public:
  explicit Sha(size_t bytes) : is_sha1_(bytes == kSha1Bytes) {
    is_sha1_ ? CC_SHA1_Init(&sha1_) : CC_SHA256_Init(&sha256_);
  }
  void add(std::span<const std::byte> piece) {
    const auto size = static_cast<CC_LONG>(piece.size());
    is_sha1_ ? CC_SHA1_Update(&sha1_, piece.data(), size) : CC_SHA256_Update(&sha256_, piece.data(), size);
  }
  void finish(ShaBytes& digest) {
    is_sha1_ ? CC_SHA1_Final(digest.data(), &sha1_) : CC_SHA256_Final(digest.data(), &sha256_);
  }

 private:
  bool is_sha1_;
  CC_SHA1_CTX sha1_{};
  CC_SHA256_CTX sha256_{};
};
#else
class Sha {
 public:
  explicit Sha(size_t bytes) {
    if (!context_ || EVP_DigestInit_ex(context_.get(), bytes == kSha1Bytes ? EVP_sha1() : EVP_sha256(), nullptr) != 1)
      fail("OpenSSL cannot compute its checksum. Check OpenSSL's configuration.");
  }
  void add(std::span<const std::byte> piece) { EVP_DigestUpdate(context_.get(), piece.data(), piece.size()); }
  void finish(ShaBytes& digest) { EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr); }

 private:
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};
#endif

}  // namespace

bool matches_etag(const Blob& file, std::string_view etag) {
  const std::string wanted = lower_case(etag);
  const bool is_git_hash = wanted.size() == 2 * kSha1Bytes;
  const bool is_hexadecimal = wanted.find_first_not_of("0123456789abcdef") == std::string::npos;
  if (!is_hexadecimal || (!is_git_hash && wanted.size() != 2 * kSha256Bytes)) return true;

  Sha sha(wanted.size() / 2);
  if (is_git_hash) {
    const std::string header = fmt::format("blob {}", file.bytes.size()) + '\0';
    sha.add(std::as_bytes(std::span(header)));
  }
  for (size_t first = 0; first < file.bytes.size(); first += kLargestFolio) {
    Interruption::check();
    const auto piece = file.bytes.subspan(first, std::min(kLargestFolio, file.bytes.size() - first));
    sha.add(piece);
    release_mapped_pages(piece);
  }
  ShaBytes digest{};
  sha.finish(digest);
  return fmt::format("{:02x}", fmt::join(digest, "")).starts_with(wanted);
}

}  // namespace nybble
