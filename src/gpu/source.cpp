#include "gpu/source.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "base/error.h"
#include "gpu/kernel_files.h"

namespace nybble::gpu {
namespace {

using Names = std::set<std::string>;

// The name that ends where `end` is.
std::string name_before(std::string_view line, size_t end) {
  const size_t start = line.find_last_of(" *", end - 1) + 1;
  return std::string(line.substr(start, end - start));
}

// What a text declares at file scope, by the dialect's rules for how those lines start.
struct Declarations {
  Names macros;
  Names others;

  explicit Declarations(const std::string& text) {
    constexpr std::string_view kDefine = "#define ";
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with(kDefine)) macros.insert(name_before(line, line.find_first_of(" (", kDefine.size())));
      if (line.starts_with("FUNCTION ")) others.insert(name_before(line, line.find('(')));
      if (line.starts_with("struct ")) others.insert(name_before(line, line.find(" {")));
      if (line.starts_with("typedef ")) others.insert(name_before(line, line.find(';')));
    }
  }
};

class Assembler {
 public:
  explicit Assembler(const Source& source) : source_(source) {}

  // Each file is included once, wherever it is first asked for. #line keeps a compiler's messages true to the files.
  std::string file_text(const std::string& name) {
    constexpr std::string_view kInclude = "#include \"";
    if (!included_.insert(name).second) return "";
    std::string text = fmt::format("#line 1 \"{}\"\n", name);
    std::istringstream lines{std::string(kernel_file("kernels/" + name))};
    bool is_in_signature = false;
    int number = 1;
    for (std::string line; std::getline(lines, line); ++number) {
      if (line.starts_with("#include ")) {
        text += line.starts_with(kInclude) ? file_text(line.substr(kInclude.size(), line.rfind('"') - kInclude.size()))
                                           : parts_text();
        text += fmt::format("#line {} \"{}\"\n", number + 1, name);
        continue;
      }
      is_in_signature = is_in_signature || line.starts_with("KERNEL(");
      if (is_in_signature && line.ends_with('{')) {
        line += " await_earlier_kernels();";
        is_in_signature = false;
      }
      text += line == "#pragma once" ? "\n" : line + "\n";
    }
    return text;
  }

 private:
  // The dialect has no namespaces. So each copy's names get its number, and its macros end with it.
  std::string parts_text() {
    const std::string part = file_text(source_.part_file);
    const Declarations declared(part);
    std::string text;
    for (size_t index = 0; index < source_.parts.size(); ++index) {
      Names numbered = declared.others;
      for (const auto& [name, value] : source_.parts[index]) {
        text += fmt::format("#define {}_{} {}\n", name, index, value);
        numbered.insert(name);
      }
      for (const std::string& name : numbered) text += fmt::format("#define {0} {0}_{1}\n", name, index);
      text += part;
      numbered.insert(declared.macros.begin(), declared.macros.end());
      for (const std::string& name : numbered) text += fmt::format("#undef {}\n", name);
    }
    return text;
  }

  const Source& source_;
  Names included_;
};

}  // namespace

std::string_view kernel_file(std::string_view path) {
  const auto found = std::ranges::find(kernel_files(), path, &KernelFile::path);
  NYBBLE_ASSERT(found != kernel_files().end());
  return found->text;
}

std::string joined_files(std::initializer_list<std::string_view> paths) {
  std::string text;
  for (const std::string_view path : paths) text += fmt::format("#line 1 \"{}\"\n{}", path, kernel_file(path));
  return text;
}

std::string source_text(const Source& source, std::string_view prelude, bool has_half) {
  std::string text = fmt::format("#define GROUP_SIZE {}\n#define HAS_HALF {:d}\n#define DYNAMIC_BYTES {}\n",
                                 source.group_size, has_half, source.dynamic_bytes);
  for (const auto& [name, value] : source.constants) text += fmt::format("#define {} {}\n", name, value);
  return text.append(prelude).append(Assembler(source).file_text(source.name + ".cl"));
}

}  // namespace nybble::gpu
