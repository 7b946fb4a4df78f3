#pragma once

#include <chrono>
#include <filesystem>
#include <string>

#include "hub/download_progress.h"

namespace nybble {

struct HubSettings {
  // From the variables that huggingface_hub reads.
  static HubSettings from_environment();

  std::string endpoint = "https://huggingface.co";  // With no slash at the end.
  std::filesystem::path cache;
  std::string token;
  bool offline = false;
  std::chrono::seconds metadata_timeout{10};
  std::chrono::seconds download_timeout{10};  // How long a download may stall.
  std::chrono::milliseconds first_retry_wait{1000};
  WaitNotice on_wait;
  std::string ca_file;
  std::string ca_folder;
};

}  // namespace nybble
