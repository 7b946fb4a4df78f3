#include "table_options.h"

#include "formats/json.h"
#include "option_kinds.h"
#include "tasks/text_lines.h"

namespace nybble::cli {
namespace {

using Kind = ValueForm::Kind;

bool is_within_bounds(const ValueForm& form, const std::string& text) {
  if (std::ranges::count(form.words, text) != 0) return true;
  if (form.kind == Kind::bytes) return parse_bytes(text) >= form.least;
  if (form.kind != Kind::integer && form.kind != Kind::real) return true;
  const std::optional<double> number = parse_number<double>(text);
  return number >= form.least && number <= form.most;
}

void store_document(const std::string& path, const std::function<bool(std::string_view)>& store) {
  const Blob file = map_file(path == "-" ? kStandardInput : path);
  Json::parse(file);  // So that an error names the file.
  store(read_text(file));
}

}  // namespace

void add_table_option(CLI::App& command, const OptionWording& wording, const ValueForm& form,
                      const std::function<bool(std::string_view)>& store) {
  std::string word(wording.key);
  std::ranges::replace(word, '_', '-');
  const std::string name = wording.letter != 0 ? fmt::format("-{},--{}", wording.letter, word) : "--" + word;
  const std::string help(wording.help);
  if (form.kind == Kind::flag || form.kind == Kind::two_way_flag) {
    const auto set = [store](int64_t count) { store(count > 0 ? "true" : "false"); };
    command.add_flag_function(form.kind == Kind::flag ? name : fmt::format("{},!--no-{}", name, word), set, help)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
        ->group(wording.heading);
    return;
  }
  const auto parse = [name, &form, store](const std::string& text) {
    if (form.kind == Kind::document) return store_document(text, store);
    if (!is_within_bounds(form, text) || !store(text))
      throw CLI::ValidationError(name, fmt::format("'{}' is not {}", text, form.expected));
  };
  CLI::Option* option = command.add_option_function<std::string>(name, parse, help);
  option->type_name(form.placeholder)->group(wording.heading);
  if (form.kind == Kind::repeated) option->trigger_on_parse();
  // Long lists of names are left out of the help.
  if (form.takes_only_words)
    option->check(form.kind == Kind::text ? one_of(form.words).description("") : one_of(form.words));
}

}  // namespace nybble::cli
