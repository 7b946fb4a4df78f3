#include "bindings.h"

namespace nybble::python {
namespace {

struct OptionRow {
  std::string_view part;
  std::string_view key;
  std::string_view kind;
  std::string placeholder;
  std::vector<std::string> words;
  std::string_view help;
  std::string_view manual;
  std::string letter;
};

template <class Part>
void add_rows(std::string_view part, std::vector<OptionRow>& rows) {
  constexpr std::string_view kKinds[] = {"flag", "two_way_flag", "integer", "real",     "bytes",
                                         "word", "text",         "path",    "repeated", "document"};
  for (const Option<Part>& option : options_of<Part>()) {
    const ValueForm& form = option.value.form;
    rows.push_back({part, option.key, kKinds[static_cast<size_t>(form.kind)], form.placeholder, form.words, option.help,
                    option.manual, std::string(option.letter != 0 ? 1 : 0, option.letter)});
  }
}

std::vector<OptionRow> option_rows() {
  std::vector<OptionRow> rows;
  add_rows<Options>("model", rows);
  add_rows<GenerateOptions>("generation", rows);
  add_rows<TemplateOptions>("chat", rows);
  add_rows<EmbedOptions>("embedding", rows);
  add_rows<ClassifyOptions>("classifying", rows);
  add_rows<ImageOptions>("images", rows);
  add_rows<TranscribeOptions>("transcribing", rows);
  add_rows<Calibration>("calibration", rows);
  add_rows<ServerOptions>("server", rows);
  return rows;
}

}  // namespace

void bind_options(nb::module_& module) {
  nb::class_<OptionRow>(module, "OptionRow")
      .def_ro("part", &OptionRow::part)
      .def_ro("key", &OptionRow::key)
      .def_ro("kind", &OptionRow::kind)
      .def_ro("placeholder", &OptionRow::placeholder)
      .def_ro("words", &OptionRow::words)
      .def_ro("help", &OptionRow::help)
      .def_ro("manual", &OptionRow::manual)
      .def_ro("letter", &OptionRow::letter);
  module.def("option_rows", option_rows);
}

}  // namespace nybble::python
