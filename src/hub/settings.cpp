#include "hub/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <initializer_list>

#include "base/error.h"
#include "formats/text.h"

namespace nybble {
namespace {

namespace fs = std::filesystem;

// The first of these that is set and not empty.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* const value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

// The libcurl in a wheel knows only where the system that built it keeps them.
std::string system_certificates() {
  for (const char* path :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return "";
}

bool is_on(std::initializer_list<const char*> names) {
  const std::string value = lower_case(variable(names));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

fs::path user_home() {
  if (std::string home = variable({"HOME"}); !home.empty()) return home;
  const passwd* const user = getpwuid(getuid());
  if (user == nullptr) fail("there is no home folder for the hub's cache. Set HF_HOME.");
  return user->pw_dir;
}

// ~ or ~user
std::string with_home_expanded(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const std::string name = path.substr(1, path.find('/') - 1);
  const std::string rest = path.substr(1 + name.size());
  if (name.empty()) return user_home().string() + rest;
  const passwd* const user = getpwnam(name.c_str());
  return user != nullptr ? user->pw_dir + rest : path;
}

// $NAME or ${NAME}. One that is not set stays as it is.
std::string with_variables_expanded(std::string_view text) {
  constexpr std::string_view kWord = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  std::string result;
  for (size_t dollar = 0; (dollar = text.find('$')) != std::string_view::npos;) {
    result += text.substr(0, dollar);
    text.remove_prefix(dollar);
    const bool has_braces = text.starts_with("${") && contains(text, "}");
    const std::string_view reference =
        text.substr(0, has_braces ? text.find('}') + 1 : text.find_first_not_of(kWord, 1));
    const char* const value = std::getenv(std::string(trimmed(reference, "${}")).c_str());
    result += value != nullptr ? std::string_view(value) : reference;
    text.remove_prefix(reference.size());
  }
  return result.append(text);
}

// Empty if none is set. A .env file or a service's unit leaves "~" and variables unexpanded.
fs::path path_variable(std::initializer_list<const char*> names) {
  return with_variables_expanded(with_home_expanded(variable(names)));
}

fs::path hub_home() {
  if (fs::path home = path_variable({"HF_HOME"}); !home.empty()) return home;
  const fs::path caches = path_variable({"XDG_CACHE_HOME"});
  return (caches.empty() ? user_home() / ".cache" : caches) / "huggingface";
}

std::string find_token() {
  if (is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (trimmed(token).empty()) {
    const fs::path path = path_variable({"HF_TOKEN_PATH"});
    std::ifstream file(path.empty() ? hub_home() / "token" : path);
    std::getline(file, token, '\0');
  }
  // A line break would end the header that carries it.
  std::erase_if(token, [](char character) { return character == '\r' || character == '\n'; });
  return std::string(trimmed(token));
}

void read_timeout(const char* name, std::chrono::seconds& timeout) {
  constexpr uint64_t kDay = 86'400;  // libcurl ignores a timeout of more than 24 days.
  const std::string value = variable({name});
  if (value.empty()) return;
  const std::optional<uint64_t> seconds = parse_unsigned(trimmed(value));
  if (!seconds) fail("{} is '{}'. Set it to a whole number of seconds.", name, printable(value));
  if (*seconds != 0) timeout = std::chrono::seconds(std::min(*seconds, kDay));
}

}  // namespace

HubSettings HubSettings::from_environment() {
  HubSettings settings;
  if (const std::string endpoint = variable({"HF_ENDPOINT"}); !endpoint.empty())
    settings.endpoint = trimmed(endpoint, "/ ");
  const fs::path cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  settings.cache = fs::absolute(cache.empty() ? hub_home() / "hub" : cache);
  settings.token = find_token();
  settings.offline = is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  read_timeout("HF_HUB_ETAG_TIMEOUT", settings.metadata_timeout);
  read_timeout("HF_HUB_DOWNLOAD_TIMEOUT", settings.download_timeout);
  settings.ca_file = variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"});
  if (settings.ca_file.empty()) settings.ca_file = system_certificates();
  settings.ca_folder = variable({"SSL_CERT_DIR"});
  return settings;
}

}  // namespace nybble
