// Stands in for the two files that need libraries, in a build without NYBBLE_HUB.
#include "hub/checksum.h"
#include "hub/http.h"

namespace nybble {

HttpResponse HttpClient::send(const HttpRequest& /*request*/) {  // NOLINT(*-convert-member-functions-to-static)
  return {.failure = "this build of nybble cannot download; that takes -DNYBBLE_HUB=ON"};
}

bool matches_etag(const Blob& /*file*/, std::string_view /*etag*/) { return false; }

}  // namespace nybble
