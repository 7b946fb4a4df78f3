#include "media/image_settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/error.h"
#include "formats/companion_files.h"
#include "media/image.h"

namespace nybble {
namespace {

constexpr std::string_view kFitNames[] = {"stretch", "crop", "letterbox"};

void check_statistic(const std::vector<double>& values, std::string_view option) {
  if (values.size() == 2 || values.size() > 3)
    fail("{} has {} values. Give one value, or one for each of three channels.", option, values.size());
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); }))
    fail("{} is not finite. Give it on the scale from 0 to 1.", option);
}

std::string saved_options_json(const ImageOptions& settings) {
  std::vector<std::string> members;
  if (!settings.mean.empty()) members.push_back(fmt::format(R"("mean": [{}])", fmt::join(settings.mean, ", ")));
  if (!settings.deviation.empty())
    members.push_back(fmt::format(R"("std": [{}])", fmt::join(settings.deviation, ", ")));
  if (settings.channel_order)
    members.push_back(
        fmt::format(R"("channel_order": "{}")", settings.channel_order == ChannelOrder::bgr ? "bgr" : "rgb"));
  if (const auto size = settings.resize)
    members.push_back(fmt::format(R"("height": {}, "width": {})", size->height, size->width));
  if (settings.fit) members.push_back(fmt::format(R"("fit": "{}")", kFitNames[static_cast<size_t>(*settings.fit)]));
  if (settings.padding) members.push_back(fmt::format(R"("padding": {})", *settings.padding));
  if (settings.antialias) members.push_back(fmt::format(R"("antialias": {})", *settings.antialias));
  return fmt::format("{{{}}}", fmt::join(members, ", "));
}

void add_saved_options(const Json& saved, ImageOptions& given) {
  if (given.mean.empty()) given.mean = saved.get_or<std::vector<double>>("mean", {});
  if (given.deviation.empty()) given.deviation = saved.get_or<std::vector<double>>("std", {});
  if (const std::optional<Json> order = saved.find("channel_order"); order && !given.channel_order)
    given.channel_order = order->as<std::string>() == "bgr" ? ChannelOrder::bgr : ChannelOrder::rgb;
  if (saved.find("height") && !given.resize) given.resize = {saved.get<int64_t>("height"), saved.get<int64_t>("width")};
  if (const std::optional<Json> fit = saved.find("fit"); fit && !given.fit) {
    const auto* const name = std::ranges::find(kFitNames, fit->as<std::string>());
    if (name == std::end(kFitNames)) fit->refuse("stretch, crop or letterbox");
    given.fit = static_cast<Fit>(name - kFitNames);
  }
  if (saved.find("padding") && !given.padding) given.padding = static_cast<int>(saved.get<int64_t>("padding"));
  if (saved.find("antialias") && !given.antialias) given.antialias = saved.get<bool>("antialias");
}

}  // namespace

void check_image_options(const ImageOptions& options) {
  check_statistic(options.mean, "--mean");
  check_statistic(options.deviation, "--std");
  if (std::ranges::any_of(options.deviation, [](double value) { return value <= 0; }))
    fail("--std must be above 0. Give it on the scale from 0 to 1.");
  if (const auto size = options.resize) in_context("--resize", [&] { check_image_size(size->width, size->height); });
  if (options.padding.value_or(0) < 0 || options.padding > 255) fail("--padding must be from 0 to 255. Correct it.");
}

ImageSettings image_settings_for(const ModelSource& source, ImageOptions given) {
  if (const std::optional<Json> saved = source.saved ? find_json(source.open_config, kSavedOptionsFile) : std::nullopt)
    add_saved_options(*saved, given);
  return {source.open_config, std::move(given), tolerates_unknown_settings(source)};
}

ModelSource with_image_settings(ModelSource source, const ImageOptions& given) {
  check_image_options(given);
  const auto text = std::make_shared<const std::string>(saved_options_json(image_settings_for(source, given).options));
  const Blob options = {kSavedOptionsFile, std::as_bytes(std::span(*text)), text};
  source.open_config = [options, open = source.open_config](const std::string& path) {
    return path == kSavedOptionsFile ? options : open(path);
  };
  return source;
}

}  // namespace nybble
