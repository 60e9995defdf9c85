"""Leaving out definitions must not change which statements an import runs."""

import ast
import sysconfig
from pathlib import Path

import pytest

from abicheck.packages.imports import statements_at_import
from abicheck.packages.python_source import parse, parse_without_definitions

TRICKY = {
    "a definition first": "def f():\n    import no\nimport yes\n",
    "code in a docstring": '"""\ndef f():\nimport no\n"""\nimport yes\n',
    "code in a body's string": "def f():\n    return '''\nimport no\n'''\nimport yes\n",
    "a quote in a comment": 'class A:\n    pass  # """\nimport yes\n# """\n',
    "a comment in the first column": "def f():\n    pass\n# why\n    import no\nimport yes\n",
    "an escaped quote": 'def f():\n    """a \\"""\nimport no\n"""\nimport yes\n',
    "a continued line": "def f():\n    x = \\\nCDLL('no')\nimport yes\n",
    "brackets in the first column": "def f():\n    return [\nCDLL('no')\n]\nimport yes\n",
    "a statement in brackets": "def f():\n    pass\n(CDLL('yes'))\n",
    "decorators": "@a(\n    1,\n)\n@b\nasync def f():\n    import no\nimport yes\n",
    "a name that starts like a keyword": "default = CDLL('yes')\nclasses = 1\n",
    "Windows' line ends": "def f():\r\n    x = 1 + \\\r\n2\r\n\r\nimport yes\r\n",
    "a byte order mark": "\ufeffdef f():\n    pass\nimport yes\n",
    "definitions in a branch": "try:\n    def f(): pass\n    import yes\nexcept E:\n    pass\n",
}


def at_import(body):
    return [(ast.dump(node), is_certain) for node, is_certain in statements_at_import(body)]


@pytest.mark.parametrize("text", TRICKY.values(), ids=TRICKY)
def test_tricky_source_gives_the_parsers_statements(text):
    found = at_import(parse_without_definitions(text))
    assert found == at_import(parse(text))
    assert "'yes'" in str(found)
    assert "'no'" not in str(found)


@pytest.mark.slow
def test_the_standard_library_gives_the_parsers_statements():
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        text = path.read_text("utf-8", "surrogateescape")
        assert at_import(parse_without_definitions(text)) == at_import(parse(text)), path


def test_a_body_in_a_newer_pythons_syntax_does_not_hide_the_imports():
    text = "import yes\ndef f():\n    later syntax\n"
    assert at_import(parse_without_definitions(text)) == at_import(parse("import yes"))


@pytest.mark.parametrize("text", ["import (", "x = 'open\nimport a\n", '"""open\n', "\0"])
def test_what_cannot_be_parsed_has_no_statements(text):
    assert parse_without_definitions(text) == []
