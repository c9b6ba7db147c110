"""Runs every example in the README and the docs, and checks the names that the docs refer to."""

import operator
import re
import shlex
import shutil
from pathlib import Path

import pytest

import truecurve as tc
from truecurve.cli import main

ROOT = Path(__file__).parents[2]
CODE_BLOCK = re.compile(
    r"^(?:`(\S+)`:\n\n)?```(python|\{code-cell\}|sh|text)\n(.*?)^```", re.DOTALL | re.MULTILINE
)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if CODE_BLOCK.search(page.read_text("utf-8"))
]
# The result of each call to `validate`. A page that is not listed makes none.
VERDICTS = {
    "README.md": ["agrees", "agrees"],
    "check-a-sampler.md": ["agrees", "agrees", "disagrees"],
    "large-data.md": ["agrees"],
    "noise.md": ["agrees"],
    "outliers.md": ["agrees"],
    "tutorial.md": ["agrees", "agrees"],
}
SETUP_COMMANDS = ("make ", "pip ", "conda ", "pytest", "python", "source ", "uv ")


@pytest.fixture(scope="module")
def docs_text():
    return "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    """A text block under a file's name is written to that file. A command's status of 0 rules out "disagrees"."""
    shutil.copytree(ROOT / "docs/data", tmp_path / "docs/data")
    monkeypatch.chdir(tmp_path)
    namespace, verdicts, validate = {}, [], tc.validate

    def record_verdict(*arguments, **options):
        verdicts.append(validate(*arguments, **options))
        return verdicts[-1]

    monkeypatch.setattr(tc, "validate", record_verdict)
    for file, language, code in CODE_BLOCK.findall(page.read_text("utf-8")):
        if language == "sh":
            for line in (line for line in code.splitlines() if not line.startswith(SETUP_COMMANDS)):
                program, *arguments = shlex.split(line, comments=True)
                assert (program, main(arguments)) == ("truecurve", 0)
        elif language != "text":
            exec(compile(code, page.name, "exec"), namespace)
        elif file:
            Path(file).write_text(code, "utf-8")
    assert [verdict.verdict for verdict in verdicts] == VERDICTS.get(page.name, [])


def test_every_page_with_expected_verdicts_is_run():
    assert VERDICTS.keys() <= {page.name for page in PAGES}


def test_referenced_tests_exist(docs_text):
    test_source = "".join(file.read_text("utf-8") for file in ROOT.glob("tests/**/test_*.py"))
    assert not [name for name in re.findall(r"`(test_\w+)`", docs_text) if f"def {name}(" not in test_source]


def test_referenced_files_exist(docs_text):
    assert not [path for path in re.findall(r"`(\w+/[\w/]+\.py)`", docs_text) if not (ROOT / path).exists()]


def test_referenced_attributes_exist(docs_text):
    assert all(operator.attrgetter(name)(tc) for name in re.findall(r"`tc\.([\w.]+)", docs_text))


def test_api_reference_lists_every_public_name():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    assert not [name for name in tc.__all__ if not re.search(rf":: (truecurve\.)?{name}\b", reference)]
