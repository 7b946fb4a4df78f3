#include "image_files.h"

#include <algorithm>

#include "base/error.h"
#include "base/output_guard.h"
#include "media/image.h"

namespace nybble::cli {

ImageFiles::ImageFiles(const std::vector<std::string>& paths, std::string participle) : bar_(std::move(participle)) {
  const std::vector<std::filesystem::path> files = list_images(paths);
  // A mistyped name should be reported before the model downloads.
  if (std::error_code absent; files.size() == 1 && !std::filesystem::exists(files.front(), absent))
    map_file(files.front());
  for (const std::filesystem::path& file : files) OutputGuard::check(file);
  inputs_.assign(files.begin(), files.end());
  errors_.resize(files.size());
}

OnBadImage ImageFiles::on_bad_image() {
  return [this](size_t index, const std::string& error) {
    bar_.wipe();
    fmt::print(stderr, "nybble: {}\n", error);
    errors_[index] = error;
  };
}

void ImageFiles::show_progress(size_t done) {
  bar_.show(static_cast<double>(done) / static_cast<double>(inputs_.size()));
}

std::vector<std::string> ImageFiles::names() {
  bar_.wipe();
  std::vector<std::string> names;
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (errors_[index].empty()) names.push_back(std::get<std::filesystem::path>(inputs_[index]).string());
  }
  return names;
}

void ImageFiles::add_to(JsonObject& result) {
  result["files"] = names();
  result["errors"] = JsonObject::array();
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (!errors_[index].empty())
      result["errors"].push_back(
          {{"file", std::get<std::filesystem::path>(inputs_[index]).string()}, {"error", errors_[index]}});
  }
}

void ImageFiles::finish() const {
  const auto failed = std::ssize(errors_) - std::ranges::count(errors_, "");
  if (failed > 0)
    fail("{} of the {} images could not be read, and are left out of the results.", failed, errors_.size());
}

}  // namespace nybble::cli
