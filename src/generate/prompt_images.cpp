#include "generate/prompt_images.h"

#include <algorithm>

#include "base/error.h"
#include "formats/text.h"
#include "media/image.h"

namespace nybble::generate {
namespace {

constexpr size_t kMostImages = 128;

bool is_image_part(const JsonTree& part) {
  const JsonTree* const type = member_in(part, "type");
  return type != nullptr && (*type == "image" || *type == "image_url" || *type == "input_image");
}

// Null for a part that has only its type.
const JsonTree* url_in(const JsonTree& part) {
  for (const char* key : {"image_url", "url", "image", "path"}) {
    const JsonTree* const given = member_in(part, key);
    if (given != nullptr) return given->is_object() && given->contains("url") ? member_in(*given, "url") : given;
  }
  return nullptr;
}

Image image_at(const JsonTree& url) {
  constexpr std::string_view kEncoding = ";base64,";
  const std::string_view text = url.is_string() ? std::string_view(url.get_ref<const std::string&>()) : "";
  const size_t mark = text.find(kEncoding);
  if (!text.starts_with("data:") || mark == std::string_view::npos)
    fail("it is no data URL, and nybble fetches nothing. Give it as data:image/jpeg;base64,….");
  const std::optional<std::string> bytes = base64_decoded(text.substr(mark + kEncoding.size()));
  if (!bytes) fail("its data is not base64. Encode it again.");
  return read_image({"its data", std::as_bytes(std::span(*bytes))});
}

}  // namespace

std::vector<const Image*> addresses_of(std::span<const Image> images) {
  std::vector<const Image*> addresses;
  for (const Image& image : images) addresses.push_back(&image);
  return addresses;
}

std::vector<const Image*> images_of(std::span<const Message> messages) {
  std::vector<const Image*> images;
  for (const Message& message : messages) std::ranges::copy(addresses_of(message.images), std::back_inserter(images));
  return images;
}

PromptImages::PromptImages(std::string& messages_json, std::span<const Image* const> attached, int64_t most_rows,
                           FunctionRef<std::shared_ptr<const VisionProcessor>()> get_processor) {
  if (attached.empty() && !contains(messages_json, "image\"") && !contains(messages_json, "image_url\"")) return;
  if (most_rows < 1) fail("image_tokens is {}, but must be from 1 up. Correct it.", most_rows);
  JsonTree messages = read_json_tree(messages_json, "the messages");
  for (JsonTree& message : messages) {
    const JsonTree* const role = member_in(message, "role");
    if (role == nullptr || *role != "user" || !message.contains("content") || !message["content"].is_array()) continue;
    for (JsonTree& part : message["content"]) {
      if (!is_image_part(part)) continue;
      if (!processor_) processor_ = get_processor();
      if (texts_.size() == kMostImages) fail("there are more than {} images. Give fewer.", kMostImages);
      in_context(fmt::format("image {}", texts_.size() + 1), [&] {
        if (const JsonTree* url = url_in(part)) return add(image_at(*url), most_rows);
        if (attached.empty()) fail("the part has no image. Give one.");
        add(*attached.front(), most_rows);
        attached = attached.subspan(1);
      });
      part = {{"type", "image"}};
    }
  }
  if (!attached.empty()) fail("{} of the images have no place in a user's message. Give them there.", attached.size());
  if (!empty()) messages_json = json_text(messages);
}

void PromptImages::add(const Image& image, int64_t most_rows) {
  check_image_size(image.width, image.height);
  if (std::ssize(image.pixels) != image.width * image.height * Image::kChannels)
    fail("it has {} bytes, which are not its {} x {} pixels. Correct it.", image.pixels.size(), image.width,
         image.height);
  TiledImage tiled = processor_->tile(image, most_rows);
  texts_.push_back(std::move(tiled.text));
  for (Image& pixels : tiled.tiles) {
    const auto tile = std::make_shared<const Image>(std::move(pixels));
    pixels_ += tile->width * tile->height;
    if (pixels_ > kMostPixels)
      fail("the images have more than {} pixels together. Give fewer, or lower image_tokens.", kMostPixels);
    const Digest content = digest_of(std::as_bytes(std::span(tile->pixels)));
    tiles_.push_back(std::make_shared<runtime::ImageRows>(
        runtime::ImageRows{.digest = digest_of(fmt::format("{} {}", content.text(), tile->width)),
                           .height = tile->height / processor_->square(),
                           .width = tile->width / processor_->square(),
                           .tower_inputs = [processor = processor_, tile] { return processor->tower_inputs(*tile); }}));
  }
}

void PromptImages::expand_placeholders(text::MarkedText& marked) const {
  if (empty()) return;
  const std::string& placeholder = processor_->placeholder();
  text::MarkedText expanded;
  size_t shown = 0;
  const auto add_template_text = [&](std::string_view text) {
    for (size_t at = text.find(placeholder); at != std::string_view::npos; at = text.find(placeholder)) {
      expanded.text.append(text.substr(0, at)).append(texts_[std::min(shown++, texts_.size() - 1)]);
      text.remove_prefix(at + placeholder.size());
    }
    expanded.text += text;
  };
  size_t done = 0;
  for (const auto [begin, end] : marked.literal) {
    add_template_text(std::string_view(marked.text).substr(done, begin - done));
    expanded.literal.push_back({expanded.text.size(), expanded.text.size() + end - begin});
    expanded.text.append(marked.text, begin, end - begin);
    done = end;
  }
  add_template_text(std::string_view(marked.text).substr(done));
  if (shown != texts_.size()) {
    fail(
        "there are {} images, but '{}' is in the prompt {} times. Use a chat template that shows images, and keep that "
        "word out of the assistant's messages.",
        texts_.size(), printable(placeholder), shown);
  }
  marked = std::move(expanded);
}

std::vector<PromptImage> PromptImages::place_among(std::span<const TokenId> tokens,
                                                   const text::Tokenizer& tokenizer) const {
  std::vector<PromptImage> placed;
  if (empty()) return placed;
  const TokenId placeholder = tokenizer.find(processor_->placeholder()).value_or(-1);
  auto next = tokens.begin();
  for (const std::shared_ptr<runtime::ImageRows>& tile : tiles_) {
    next = std::search_n(next, tokens.end(), tile->count(), placeholder);
    if (next == tokens.end())
      fail("its tokenizer has no token '{}'. Take all its files from one revision.",
           printable(processor_->placeholder()));
    placed.push_back({next - tokens.begin(), tile});
    next += tile->count();
  }
  return placed;
}

}  // namespace nybble::generate
