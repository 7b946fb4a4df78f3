#include "formats/http.h"

namespace nybble {

HttpResponse HttpClient::send(const HttpRequest& /*request*/) {  // NOLINT(*-convert-member-functions-to-static)
  return {.failure = "this build of nybble cannot download; that takes -DNYBBLE_HUB=ON"};
}

}  // namespace nybble
