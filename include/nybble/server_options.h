#pragma once

#include <functional>
#include <string>
#include <vector>

namespace nybble {

/// Each field is the option of `nybble serve` of the same name. Later releases add fields at the end.
struct ServerOptions {
  /// An IP address, or "localhost".
  std::string host = "127.0.0.1";
  /// 0 takes any that is free.
  int port = 8080;
  /// Empty for $NYBBLE_API_KEY, or else none.
  std::string api_key = {};
  /// Lets it listen beyond loopback without a key.
  bool allow_unauthenticated = false;
  /// Further names by which it may be reached without a key, such as a proxy's.
  std::vector<std::string> allow_host = {};
  /// The most answers that one model generates at once, up to 32.
  int parallel = 16;
  /// How many more may wait.
  int queue = 256;
  /// The seconds for which a client may be idle, or stall.
  double timeout = 30;
  /// Gives `on_log` a line for each request, without its content.
  bool log_requests = false;
  /// Also told of models that load, unload or fail. Any of the server's threads may call it.
  std::function<void(const std::string& line)> on_log = {};
};

}  // namespace nybble
