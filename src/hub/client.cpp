#include "hub/client.h"

#include <algorithm>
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
std::string url_origin(std::string_view url) { return lower_case(url.substr(0, url.find('/', url.find("//") + 2))); }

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

bool is_whole_success(const HttpResponse& response) { return response.is_success() && response.failure.empty(); }

}  // namespace

HubClient::HubClient(HubSettings settings, std::string repository)
    : settings_(std::move(settings)),
      repository_(std::move(repository)),
      http_(settings_.ca_file, settings_.ca_folder) {}

HttpResponse HubClient::send(HttpRequest& request, FunctionRef<bool(const HttpResponse&)> follow) {
  for (int redirections = 0; redirections <= kMostRedirections; ++redirections) {
    HttpRequest hop = request;
    if (!settings_.token.empty() && url_origin(hop.url) == url_origin(settings_.endpoint)) {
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

HttpResponse HubClient::ask_once(const std::string& url, std::chrono::seconds timeout, RemoteFile& remote) {
  remote = {};
  HttpRequest request{.url = url, .timeout = timeout};
  HttpResponse response = send(request, [&](const HttpResponse& redirection) {
    take_metadata(redirection, remote);
    return remote.commit.empty() || remote.etag.empty() || !remote.size;
  });
  take_metadata(response, remote);
  remote.url = request.url;
  return response;
}

RemoteFile HubClient::ask(const std::string& revision, const std::string& path, std::chrono::seconds timeout,
                          Patience patience) {
  const std::string url =
      fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, repository_,
                  percent_encoded(revision, /*keep_slashes=*/false), percent_encoded(path, /*keep_slashes=*/true));
  RemoteFile remote;
  HttpResponse response = ask_once(url, timeout, remote);
  for (Retries retries(settings_, patience); !is_whole_success(response) && retries.wait_after(response);)
    response = ask_once(url, timeout, remote);
  // If the hub named a blob, it is the store behind it that failed.
  remote.exists = response.status != kNotFound || !remote.etag.empty();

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

HubListing HubClient::list(const std::string& revision, std::chrono::seconds timeout, Patience patience) {
  const std::string url = fmt::format("{}/api/models/{}/revision/{}", settings_.endpoint, repository_,
                                      percent_encoded(revision, /*keep_slashes=*/false));
  std::string body;
  const auto receive = [&](const HttpResponse&, std::string_view piece) {
    if (body.append(piece).size() > kLargestListing) fail("the hub's list of its files is too long. Name one file.");
  };
  const auto list_once = [&] {
    body.clear();
    return send({.url = url, .timeout = timeout, .receive = receive});
  };
  HttpResponse response = list_once();
  for (Retries retries(settings_, patience); !is_whole_success(response) && retries.wait_after(response);)
    response = list_once();
  if (!is_whole_success(response)) refuse(response);

  const Json model = Json::parse({url, std::as_bytes(std::span(body))});
  HubListing listing = {model.get_or<std::string>("sha", "")};
  if (!is_plain_name(listing.commit)) listing.commit.clear();
  for (const Json& file : model.at("siblings").items()) {
    auto path = file.get<std::string>("rfilename");
    if (stays_in_folder(path)) listing.paths.push_back(std::move(path));
  }
  std::ranges::sort(listing.paths);
  return listing;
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
  if (remote.size && target.size() > *remote.size) target.clear();
  Retries retries(settings_, Patience::retry);
  uint64_t furthest = target.size();
  while (target.size() != remote.size) {
    if (!remote.size) target.clear();
    const HttpResponse response = download_once(remote, target, report);
    if (response.status == kRangeNotSatisfiable && target.size() != 0) {
      target.clear();
      continue;
    }
    const bool is_whole =
        remote.size ? target.size() == remote.size : is_whole_success(response) && !response.is_unframed;
    if (is_whole) break;
    // A broken connection is taken up again at once, for as long as each try gets further.
    if (remote.size && target.size() > furthest) {
      furthest = target.size();
      retries.start_over();
    } else if (!retries.wait_after(response)) {
      if (!response.is_success()) refuse(response);
      fail("the download stopped after {} bytes ({}). Check the connection and try again.", target.size(),
           response.failure.empty() ? "the connection was closed" : printable(response.failure));
    }
  }
  if (progress && target.size() != 0) progress(path, target.size(), target.size());
}

void HubClient::refuse(const HttpResponse& response) const {
  const std::string& hub = settings_.endpoint;
  if (contains(response.failure, "certificate")) {
    fail("cannot trust {}: {}. Behind a proxy, set REQUESTS_CA_BUNDLE to a file with its authority's certificate.", hub,
         printable(response.failure));
  }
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
    const std::optional<std::chrono::seconds> wait = requested_wait(response);
    fail("{} has had too many requests (HTTP 429). Try again in {}{}.", hub,
         wait ? fmt::format("{} seconds", wait->count()) : "a few minutes",
         settings_.token.empty() ? "; HF_TOKEN raises the limit" : "");
  }
  fail("{} answered with HTTP {}. Try again later.", hub, status);
}

}  // namespace nybble
