#include "media/image_settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/error.h"
#include "formats/companion_files.h"

namespace nybble {
namespace {

void check_statistic(const std::vector<double>& values, std::string_view option) {
  if (values.size() == 2 || values.size() > 3)
    fail("{} has {} values. Give one value, or one for each of three channels.", option, values.size());
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); }))
    fail("{} is not finite. Give it on the scale from 0 to 1.", option);
}

std::string saved_options_json(const ImageSettings& settings) {
  std::vector<std::string> members;
  if (!settings.mean.empty()) members.push_back(fmt::format(R"("mean": [{}])", fmt::join(settings.mean, ", ")));
  if (!settings.deviation.empty())
    members.push_back(fmt::format(R"("std": [{}])", fmt::join(settings.deviation, ", ")));
  if (settings.channel_order)
    members.push_back(
        fmt::format(R"("channel_order": "{}")", settings.channel_order == ChannelOrder::bgr ? "bgr" : "rgb"));
  return fmt::format("{{{}}}", fmt::join(members, ", "));
}

}  // namespace

void ImageSettings::check() const {
  check_statistic(mean, "--mean");
  check_statistic(deviation, "--std");
  if (std::ranges::any_of(deviation, [](double value) { return value <= 0; }))
    fail("--std must be above 0. Give it on the scale from 0 to 1.");
}

ImageSettings image_settings_for(const ModelSource& source, ImageSettings given) {
  given.open_config = source.open_config;
  given.tolerates_unknown = tolerates_unknown_settings(source);
  const std::optional<Json> saved = source.saved ? find_json(source.open_config, kSavedOptionsFile) : std::nullopt;
  if (!saved) return given;
  if (given.mean.empty()) given.mean = saved->get_or<std::vector<double>>("mean", {});
  if (given.deviation.empty()) given.deviation = saved->get_or<std::vector<double>>("std", {});
  if (const std::optional<Json> order = saved->find("channel_order"); order && !given.channel_order)
    given.channel_order = order->as<std::string>() == "bgr" ? ChannelOrder::bgr : ChannelOrder::rgb;
  return given;
}

ModelSource with_image_settings(ModelSource source, const ImageSettings& given) {
  given.check();
  const auto text = std::make_shared<const std::string>(saved_options_json(image_settings_for(source, given)));
  const Blob options = {kSavedOptionsFile, std::as_bytes(std::span(*text)), text};
  source.open_config = [options, open = source.open_config](const std::string& path) {
    return path == kSavedOptionsFile ? options : open(path);
  };
  return source;
}

}  // namespace nybble
