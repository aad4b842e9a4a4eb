"""Three kinds of contract for import-linter, for what its graph cannot see. pyproject.toml has the rules."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

from importlinter import Contract, ContractCheck, fields, output


def imports(path, source):
    """The line and the module of each import in a file. `from a import b` imports a.b if that is a module."""
    package = ".".join(path.relative_to(source).parent.parts)
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                place = source.joinpath(*module.split("."), alias.name)
                is_module = any(place.with_suffix(suffix).exists() for suffix in ("", ".py", ".pyi"))
                yield node.lineno, f"{module}.{alias.name}" if is_module else module


def forbidden_imports(source, imported, allowed):
    for path in sorted(source.rglob("*.py")):
        importer = ".".join(path.relative_to(source).with_suffix("").parts)
        if not f"{importer}.".startswith(tuple(f"{name}." for name in allowed)):
            for line in sorted({line for line, module in imports(path, source) if module == imported}):
                yield f"{path}:{line} imports {imported}"


def forbidden_includes(source, layers):
    """`layers` runs from the top down, and "a | b" puts two folders in one row."""
    rows = {folder.strip(): row for row, layer in enumerate(layers) for folder in layer.split("|")}
    for path in sorted(source.rglob("*.[ch]pp")):
        own = path.relative_to(source).parts[0]
        if own not in rows:
            yield f"{path} is in no layer"
            continue
        for header in re.findall(r'(?m)^\s*#\s*include\s*["<](.+?)[">]', path.read_text(encoding="utf-8")):
            found = [place.resolve() for place in (path.parent / header, source / header) if place.is_file()]
            other = found[0].relative_to(source.resolve()).parts[0] if found else own
            if other != own and rows.get(other, -1) <= rows[own]:
                yield f"{path} includes {header}"


# A condition of the preprocessor, a header of the system, or a question to the processor.
_KERNEL_PLATFORM = re.compile(
    r"^\s*#\s*(if|elif|include\s*<(sys/|unistd|pthread|sched|fcntl|dlfcn|windows))|__builtin_cpu_"
)
# Asking which system this is, or using what only some have.
_PYTHON_PLATFORM = re.compile(
    r"\bsys\.platform\b|^\s*from sys import .*\bplatform\b|\bhasattr\(os\b|\bstart_new_session\b"
    r"|\bos\.(name|uname|fork|register_at_fork|pread|preadv|pwrite|sysconf|sched_\w+|posix_\w+|getuid)\b"
    r"|^\s*(import|from) (platform|fcntl|resource|termios|pwd|msvcrt|winreg)\b"
)


def platform_code(folders, layer):
    """The lines that depend on the system, outside the files and folders of `layer`."""
    for path in sorted(path for folder in folders for path in folder.rglob("*")):
        pattern = {".py": _PYTHON_PLATFORM, ".cpp": _KERNEL_PLATFORM, ".hpp": _KERNEL_PLATFORM}.get(
            path.suffix
        )
        if pattern and not any(map(path.is_relative_to, layer)):
            for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
                if pattern.search(line):
                    yield f"{path}:{number} belongs in the platform layer: {line.strip()}"


class Listing(Contract):
    """A contract that is kept if `faults` yields nothing."""

    def check(self, graph, verbose, **_):
        faults = list(self.faults())
        return ContractCheck(kept=not faults, metadata={"faults": faults})

    def render_broken_contract(self, check):
        for fault in check.metadata["faults"]:
            output.print_error(fault, bold=False)


class Importers(Listing):
    """Who may import a module. Unlike the graph, this tells an extension module from its package."""

    imported = fields.StringField()
    allowed_importers = fields.ListField(subfield=fields.StringField())

    def faults(self):
        return forbidden_imports(Path("src"), self.imported, self.allowed_importers)


class Includes(Listing):
    """A folder of the kernels includes only itself and the rows below its own."""

    layers = fields.ListField(subfield=fields.StringField())

    def faults(self):
        return forbidden_includes(Path("kernels"), self.layers)


class Platform(Listing):
    """Only the platform layer knows one operating system or processor from another."""

    layer = fields.ListField(subfield=fields.StringField())

    def faults(self):
        return platform_code([Path("src"), Path("kernels")], self.layer)
