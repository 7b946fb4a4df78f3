#include "server/form.h"

#include "base/error.h"
#include "formats/text.h"

namespace nybble::server {
namespace {

constexpr size_t kLongestBoundary = 70;
constexpr size_t kMostParts = 64;
constexpr size_t kLongestFormField = 1 << 16;

// Of a header such as `form-data; name="file"`. Clients percent-encode the quotes inside a value.
std::optional<std::string_view> header_parameter(std::string_view header, std::string_view name) {
  for (size_t at = header.find(';'); at != std::string_view::npos; at = header.find(';')) {
    const size_t equals = header.find('=', at);
    if (equals == std::string_view::npos) break;
    const bool is_wanted = lower_case(trimmed(header.substr(at + 1, equals - at - 1))) == name;
    header.remove_prefix(equals + 1);
    const bool is_quoted = header.starts_with('"');
    if (is_quoted) header.remove_prefix(1);
    const std::string_view value = header.substr(0, header.find_first_of(is_quoted ? "\"" : "; \r"));
    if (is_wanted) return value;
    header.remove_prefix(value.size());
  }
  return std::nullopt;
}

[[noreturn]] void refuse_form() { fail("the body is not a whole multipart form. Send it again."); }

}  // namespace

Form read_form(std::string_view content_type, std::string body) {
  const std::optional<std::string_view> boundary = header_parameter(content_type, "boundary");
  if (!lower_case(content_type).starts_with("multipart/form-data") || !boundary || boundary->empty() ||
      boundary->size() > kLongestBoundary)
    fail("this route takes multipart/form-data, as `curl -F file=@talk.mp3` sends it.");
  const auto owner = std::make_shared<const std::string>(std::move(body));
  const std::string delimiter = "\r\n--" + std::string(*boundary);
  std::string_view rest = *owner;
  const size_t opening = rest.find(delimiter.substr(2));
  if (opening == std::string_view::npos) refuse_form();
  rest.remove_prefix(opening + delimiter.size() - 2);

  Form form;
  for (size_t parts = 0; !rest.starts_with("--"); ++parts) {
    if (parts == kMostParts) fail("the form has more than {} parts. Send fewer.", kMostParts);
    const std::string_view part = rest.substr(0, rest.find(delimiter));
    const size_t blank_line = part.substr(0, kLongestFormField).find("\r\n\r\n");
    if (part.size() == rest.size() || blank_line == std::string_view::npos) refuse_form();
    rest.remove_prefix(part.size() + delimiter.size());
    const size_t disposition = lower_case(part.substr(0, blank_line)).find("\r\ncontent-disposition:");
    if (disposition == std::string::npos) refuse_form();
    const std::string_view header = part.substr(disposition + 2, part.find("\r\n", disposition + 2) - disposition - 2);
    const std::string name(header_parameter(header, "name").value_or(""));
    const std::string_view value = part.substr(blank_line + 4);
    if (name == "file") {
      form.file = {printable(header_parameter(header, "filename").value_or("file").substr(0, 200)),
                   std::as_bytes(std::span(value)), owner};
    } else if (value.size() > kLongestFormField) {
      fail("the field '{:.40}' has more than {} bytes. Send the audio as 'file'.", printable(name), kLongestFormField);
    } else if (name.ends_with("[]")) {
      JsonTree& list = form.fields[name.substr(0, name.size() - 2)];
      if (!list.is_array()) list = JsonTree::array();
      list.push_back(value);
    } else {
      form.fields[name] = value;
    }
  }
  return form;
}

}  // namespace nybble::server
