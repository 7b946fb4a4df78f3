"""Lists the public names that the manual shows. Run this to add the new ones to public_names.txt; it removes none."""

import enum
import inspect
import json
import re
import subprocess
from pathlib import Path

from command import ROOT, output_of

import nybble

RECORD = Path(__file__).with_name("public_names.txt")
SCOPES = ("NamespaceDecl", "CXXRecordDecl", "RecordDecl", "EnumDecl", "FunctionTemplateDecl", "LinkageSpecDecl")
# Their order matters too, to initialisers and to compiled programs.
NUMBERED = ("FieldDecl", "EnumConstantDecl")
TYPED = ("FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "VarDecl", "TypeAliasDecl", "TypedefDecl")


def declarations(node, scope, place=0):
    kind, name = node["kind"], f"{scope}{node.get('name', '')}"
    if node.get("isImplicit"):
        return
    if kind == "EnumConstantDecl":
        yield f"{name} = {place}"
    elif kind in NUMBERED + TYPED:
        yield f"{name}: {node['type']['qualType']}" + (f", field {place}" if kind in NUMBERED else "")
    elif kind in SCOPES:
        is_public, place = node.get("tagUsed") != "class", 0
        inner_scope = scope if kind in ("FunctionTemplateDecl", "LinkageSpecDecl") else f"{name}::"
        for child in node.get("inner", []):
            if child["kind"] == "AccessSpecDecl":
                is_public = child["access"] == "public"
            elif is_public and not any(part["kind"] == "TemplateArgument" for part in child.get("inner", [])):
                yield from declarations(child, inner_scope, place)
                place += child["kind"] in NUMBERED


def header_names(language, standard, header):
    dump = ["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=nybble"]
    command = ["clang-19", "-x", language, f"-std={standard}", "-fsyntax-only", "-w", f"-I{ROOT}/include", *dump]
    text = subprocess.run([*command, ROOT / "include/nybble" / header], stdout=subprocess.PIPE, check=True).stdout
    for node in json.loads(b"[" + text.replace(b"\n}\n{", b"},{") + b"]"):
        if node.get("name", "").startswith("nybble"):
            yield from (f"{language} {name}" for name in declarations(node, ""))


def command_names():
    for command in re.findall(r"^  (\w+) ", output_of("--help").split("Subcommands:")[1], re.MULTILINE):
        yield f"command {command}"
        for spellings in re.findall(r"^ +(-[\w,-]+)", output_of(command, "--help"), re.MULTILINE):
            yield from (f"command {command} {flag}" for flag in spellings.split(","))


def python_names(name, value):
    yield f"python {name}"
    if inspect.isroutine(value):
        for place, parameter in enumerate(inspect.signature(value).parameters.values()):
            position = f", argument {place}" if parameter.kind == parameter.POSITIONAL_OR_KEYWORD else ""
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            yield f"python {name}({parameter.name}{default}){position}"
    elif inspect.ismodule(value):
        for member in value.__all__:
            yield from python_names(f"{name}.{member}", getattr(value, member))
    elif inspect.isclass(value):
        own_classes = [value, *(base for base in value.__mro__ if base.__module__.startswith("nybble"))]
        declared = {member for each in own_classes for member in (*vars(each), *inspect.get_annotations(each))}
        members = value.__members__ if issubclass(value, enum.Enum) else declared
        for member in members:
            if not member.startswith("_") or (member == "__init__" and not hasattr(value, "__dataclass_fields__")):
                yield from python_names(f"{name}.{member}", getattr(value, member, None))


def current():
    return {
        *header_names("c", "c99", "c_api.h"),
        *header_names("c++", "c++20", "nybble.h"),
        *command_names(),
        *python_names("nybble", nybble),
    }


def manual_words():
    """Those in the code of the user's pages, and in the examples."""
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    texts = [page.read_text() for page in pages if page.stem not in ("architecture", "contributing")]
    code = [span for text in texts for span in re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL)]
    code += [path.read_text() for path in (ROOT / "examples").rglob("*") if path.suffix in (".c", ".cpp", ".py")]
    return {
        word for text in code for pattern in (r"\w+", r"(?<![\w-])--?\w[\w-]*") for word in re.findall(pattern, text)
    }


def own_word(name):
    """`fork` of `c++ nybble::Sequence::fork: Sequence () const`, and `--bits` of `command run --bits`."""
    kind, spelling = name.split(" ", 1)
    if kind == "command":
        return spelling.split()[-1]
    path = re.split(r": | = |=|, argument", spelling)[0]
    return [word for word in re.findall(r"\w+", path) if word not in ("self", "__init__")][-1]


def shown(names):
    """The manual gives the whole of the C header as its reference."""
    words = manual_words()
    return {name for name in names if name.startswith("c ") or own_word(name) in words}


def recorded():
    return set(RECORD.read_text().splitlines())


if __name__ == "__main__":
    RECORD.write_text("".join(f"{name}\n" for name in sorted(recorded() | shown(current()))))
