#include "hub/http.h"

#include <curl/curl.h>

#include <array>
#include <exception>
#include <new>

#include "base/cancellation.h"
#include "base/error.h"
#include "formats/text.h"

namespace nybble {
namespace {

struct Transfer {
  CURL* curl;
  const HttpRequest& request;
  HttpResponse response;
  std::exception_ptr exception;  // Held here while libcurl, which is C, unwinds itself.
};

long info(CURL* curl, CURLINFO what) {
  long value = 0;
  curl_easy_getinfo(curl, what, &value);
  return value;
}

void take_header(Transfer& transfer, std::string_view line) {
  transfer.response.status = static_cast<int>(info(transfer.curl, CURLINFO_RESPONSE_CODE));
  // A proxy's answer, or an interim one, may have come before.
  if (line.starts_with("HTTP/")) return transfer.response.headers.clear();
  const size_t colon = line.find(':');
  if (colon == std::string_view::npos) return;
  transfer.response.headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
}

void take_body(Transfer& transfer, std::string_view piece) {
  if (transfer.response.is_success() && transfer.request.receive) transfer.request.receive(transfer.response, piece);
}

template <void (*Take)(Transfer&, std::string_view)>
size_t callback(char* data, size_t /*one*/, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    Take(transfer, {data, size});
    return size;
  } catch (...) {
    transfer.exception = std::current_exception();
    return 0;
  }
}

// libcurl calls this at least once a second, even while nothing arrives.
int check_for_interruption(void* context, curl_off_t /*total*/, curl_off_t /*done*/, curl_off_t /*upload_total*/,
                           curl_off_t /*uploaded*/) {
  try {
    Interruption::check();
    return 0;
  } catch (...) {
    static_cast<Transfer*>(context)->exception = std::current_exception();
    return 1;
  }
}

std::shared_ptr<void> new_handle() {
  static const CURLcode status = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* const curl = status == CURLE_OK ? curl_easy_init() : nullptr;
  if (curl == nullptr) fail("libcurl failed to start. Check its installation.");
  return {curl, curl_easy_cleanup};
}

using HeaderList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

HeaderList list_of(const std::vector<std::string>& headers) {
  // Sizes and ranges must count the file's own bytes.
  HeaderList list(curl_slist_append(nullptr, "Accept-Encoding: identity"), curl_slist_free_all);
  for (const std::string& header : headers) {
    if (!list || curl_slist_append(list.get(), header.c_str()) == nullptr) throw std::bad_alloc();
  }
  return list;
}

void set_timeouts(CURL* curl, const HttpRequest& request) {
  const auto seconds = static_cast<long>(request.timeout.count());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, seconds);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, request.receive ? 0L : seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, seconds);
#if LIBCURL_VERSION_NUM >= 0x075700
  // Otherwise a timeout still waits for a name server that does not answer.
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
#endif
}

HttpResponse::FailureKind kind_of_failure(CURLcode code) {
  switch (code) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT: return HttpResponse::FailureKind::no_connection;
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM: return HttpResponse::FailureKind::broken_connection;
    default: return HttpResponse::FailureKind::lasting;
  }
}

}  // namespace

HttpResponse HttpClient::send(const HttpRequest& request) {
  const std::string scheme = lower_case(request.url.substr(0, request.url.find("://")));
  if (scheme != "http" && scheme != "https") return {.failure = "the address must start with https:// or http://"};
  if (!curl_) curl_ = new_handle();
  CURL* const curl = curl_.get();
  Transfer transfer{curl, request};
  const HeaderList headers = list_of(request.headers);
  std::array<char, CURL_ERROR_SIZE> reason{};

  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.receive ? 0L : 1L);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "nybble");
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &callback<take_header>);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &callback<take_body>);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &check_for_interruption);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (!ca_file_.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file_.c_str());
  if (!ca_folder_.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, ca_folder_.c_str());
  set_timeouts(curl, request);

  const CURLcode result = curl_easy_perform(curl);
  HttpResponse& response = transfer.response;
  if (result != CURLE_OK) response.failure = reason.front() != '\0' ? reason.data() : curl_easy_strerror(result);
  response.failure_kind = kind_of_failure(result);
  char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) response.redirect = redirect;
  response.is_unframed = info(curl, CURLINFO_HTTP_VERSION) < CURL_HTTP_VERSION_2_0 &&
                         response.header("content-length").empty() && response.header("transfer-encoding").empty();
  curl_easy_reset(curl);  // It holds pointers to this function's locals.
  if (transfer.exception) std::rethrow_exception(transfer.exception);
  return std::move(response);
}

}  // namespace nybble
