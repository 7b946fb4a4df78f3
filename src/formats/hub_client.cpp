#include "formats/hub_client.h"

#include <utility>

#include "base/error.h"
#include "formats/file_opener.h"
#include "formats/json.h"
#include "formats/text.h"

namespace nybble {
namespace {

constexpr int kMostRedirections = 10;
constexpr size_t kLargestListing = size_t{64} << 20;

enum Status : uint16_t {
  kPartialContent = 206,
  kUnauthorized = 401,
  kForbidden = 403,
  kNotFound = 404,
  kRangeNotSatisfiable = 416,
  kTooManyRequests = 429,
};

std::string percent_encoded(std::string_view text, bool keep_slashes) {
  std::string result;
  for (const char character : text) {
    const bool is_kept = is_plain_name({&character, 1}) || character == '.' || (character == '/' && keep_slashes);
    result += is_kept ? std::string(1, character) : fmt::format("%{:02X}", static_cast<unsigned char>(character));
  }
  return result;
}

// The scheme, host and port.
std::string origin_of(std::string_view url) { return lower_case(url.substr(0, url.find('/', url.find("//") + 2))); }

std::string etag_in(std::string_view header) {
  if (header.starts_with("W/")) header.remove_prefix(2);
  return std::string(trimmed(header, "\""));
}

// Keeps what is known already: the hub's own headers come first, and outrank those of the store that it points to.
void take_metadata(const HttpResponse& response, RemoteFile& remote) {
  if (remote.commit.empty()) remote.commit = response.header("x-repo-commit");
  if (remote.etag.empty()) remote.etag = etag_in(response.header("x-linked-etag"));
  if (!remote.size) remote.size = parse_unsigned(response.header("x-linked-size"));
  if (!response.is_success()) return;
  if (remote.etag.empty()) remote.etag = etag_in(response.header("etag"));
  if (!remote.size) remote.size = parse_unsigned(response.header("content-length"));
}

}  // namespace

HubClient::HubClient(HubSettings settings, std::string repository)
    : settings_(std::move(settings)),
      repository_(std::move(repository)),
      http_(settings_.ca_file, settings_.ca_folder) {}

HttpResponse HubClient::send(HttpRequest& request, FunctionRef<bool(const HttpResponse&)> follow) {
  for (int redirections = 0; redirections <= kMostRedirections; ++redirections) {
    HttpRequest hop = request;
    if (!settings_.token.empty() && origin_of(hop.url) == origin_of(settings_.endpoint)) {
      hop.headers.push_back("Authorization: Bearer " + settings_.token);
    }
    HttpResponse response = http_.send(hop);
    if (response.redirect.empty() || !follow(response)) return response;
    request.url = response.redirect;
  }
  return {.failure = "it redirects without end"};
}

HttpResponse HubClient::send(HttpRequest request) {
  return send(request, [](const HttpResponse&) { return true; });
}

RemoteFile HubClient::ask(const std::string& revision, const std::string& path, std::chrono::seconds timeout) {
  HttpRequest request{.url = fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, repository_,
                                         percent_encoded(revision, /*keep_slashes=*/false),
                                         percent_encoded(path, /*keep_slashes=*/true)),
                      .timeout = timeout};
  RemoteFile remote;
  const HttpResponse response = send(request, [&](const HttpResponse& redirection) {
    take_metadata(redirection, remote);
    return remote.commit.empty() || remote.etag.empty() || !remote.size;
  });
  take_metadata(response, remote);
  remote.url = request.url;
  remote.exists = response.status != kNotFound;

  const std::string code = response.header("x-error-code");
  const bool is_answer =
      remote.exists ? response.is_success() || !response.redirect.empty() : code.empty() || code == "EntryNotFound";
  if (!response.failure.empty() || !is_answer) refuse(response);
  const bool is_usable = remote.exists ? is_plain_name(remote.commit) && is_plain_name(remote.etag)
                                       : remote.commit.empty() || is_plain_name(remote.commit);
  if (!is_usable) {
    fail(
        "{} gave no usable commit and etag for {}, so it does not act as a Hugging Face hub. Check HF_ENDPOINT and any "
        "proxy.",
        settings_.endpoint, printable(path));
  }
  return remote;
}

std::vector<std::string> HubClient::list(const std::string& revision, std::chrono::seconds timeout) {
  const std::string url = fmt::format("{}/api/models/{}/revision/{}", settings_.endpoint, repository_,
                                      percent_encoded(revision, /*keep_slashes=*/false));
  std::string body;
  const auto receive = [&](const HttpResponse&, std::string_view piece) {
    if (body.append(piece).size() > kLargestListing) fail("the hub's list of its files is too long. Name one file.");
  };
  const HttpResponse response = send({.url = url, .timeout = timeout, .receive = receive});
  if (!response.failure.empty() || !response.is_success()) refuse(response);

  std::vector<std::string> paths;
  for (const Json& file : Json::parse({url, std::as_bytes(std::span(body))}).at("siblings").items()) {
    auto path = file.get<std::string>("rfilename");
    if (stays_in_folder(path)) paths.push_back(std::move(path));
  }
  return paths;
}

HttpResponse HubClient::download_once(const RemoteFile& remote, PartialFile& target, FunctionRef<void()> report) {
  const uint64_t start = target.size();
  HttpRequest request{.url = remote.url, .timeout = settings_.download_timeout};
  if (start != 0) request.headers.push_back(fmt::format("Range: bytes={}-", start));
  bool is_first_piece = true;
  request.receive = [&](const HttpResponse& response, std::string_view piece) {
    if (std::exchange(is_first_piece, false)) {
      const std::string commit = response.header("x-repo-commit");
      if (!commit.empty() && commit != remote.commit) fail("it changed on the hub during the download. Try again.");
      if (response.status != kPartialContent) {
        target.clear();
      } else if (!response.header("content-range").starts_with(fmt::format("bytes {}-", start))) {
        target.clear();
        fail("the hub sent another part of it than was asked for. Try again.");
      }
    }
    if (remote.size && piece.size() > *remote.size - target.size()) {
      target.clear();
      fail("the hub sent more than the {} bytes that it announced. Check any proxy, and try again.", *remote.size);
    }
    target.append(piece);
    report();
  };
  return send(std::move(request));
}

void HubClient::download(const RemoteFile& remote, const std::string& path, PartialFile& target,
                         const DownloadProgress& progress) {
  const auto report = [&] {
    if (progress && target.size() != remote.size) progress(path, target.size(), remote.size.value_or(0));
  };
  if (!remote.size || target.size() > *remote.size) target.clear();
  // A broken connection is taken up again for as long as each attempt gets further.
  for (uint64_t furthest = target.size(); target.size() != remote.size; furthest = target.size()) {
    const HttpResponse response = download_once(remote, target, report);
    if (response.status == kRangeNotSatisfiable && target.size() != 0) {
      target.clear();
      fail("the hub refused to continue an earlier download. Try again, which starts it afresh.");
    }
    if (!response.is_success()) refuse(response);
    if (!remote.size && response.failure.empty() && !response.is_unframed) break;
    if (!remote.size || (target.size() <= furthest && target.size() != remote.size)) {
      fail("the download stopped after {} bytes ({}). Check the connection and try again.", target.size(),
           response.failure.empty() ? "the connection was closed" : printable(response.failure));
    }
  }
  if (progress && target.size() != 0) progress(path, target.size(), target.size());
}

void HubClient::refuse(const HttpResponse& response) const {
  const std::string& hub = settings_.endpoint;
  if (!response.failure.empty()) {
    fail("cannot reach {}: {}. Check the connection and HF_ENDPOINT, or name a local copy.", hub,
         printable(response.failure));
  }
  const std::string code = response.header("x-error-code");
  const int status = response.status;
  const char* const token_advice =
      settings_.token.empty() ? "set HF_TOKEN" : "check that HF_TOKEN is valid and has access";
  if (code == "GatedRepo") {
    fail("this model is gated (HTTP {}). Accept its terms at {}/{}, and {}.", status, hub, repository_, token_advice);
  }
  if (code == "RevisionNotFound")
    fail("it has no such revision (HTTP {}). Check the branch, tag or commit after '@'.", status);
  if (status == kUnauthorized || status == kNotFound) {
    fail("not found on {}, or private (HTTP {}). Check the name; if it is private, {}.", hub, status, token_advice);
  }
  if (status == kForbidden) fail("{} denies access (HTTP 403). Check the name, and {}.", hub, token_advice);
  if (status == kTooManyRequests) {
    const std::optional<uint64_t> wait = parse_unsigned(response.header("retry-after"));
    fail("{} has had too many requests (HTTP 429). Try again in {}; HF_TOKEN raises the limit.", hub,
         wait ? fmt::format("{} seconds", *wait) : "a few minutes");
  }
  fail("{} answered with HTTP {}. Try again later.", hub, status);
}

}  // namespace nybble
