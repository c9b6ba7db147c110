"""The files that define the environment agree with each other."""

import re
import tomllib
from itertools import chain
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[2]
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
CONSTRAINTS = (ROOT / "constraints.txt").read_text().splitlines()


def test_requires_python_admits_only_pinned_minor_version():
    specifier = SpecifierSet(PYPROJECT["project"]["requires-python"])
    assert list(specifier.filter(f"3.{minor}" for minor in range(30))) == [PYTHON_VERSION]


def test_linters_target_pinned_python():
    assert PYPROJECT["tool"]["mypy"]["python_version"] == PYTHON_VERSION
    assert PYPROJECT["tool"]["ruff"]["target-version"] == "py" + PYTHON_VERSION.replace(".", "")


def test_conda_environment_has_pinned_python():
    assert re.findall(r"- python=([\d.]+)", (ROOT / "environment.yml").read_text()) == [PYTHON_VERSION]


def test_readme_commands_name_pinned_python():
    assert set(re.findall(r"(?i)python ?(3\.\d+)", (ROOT / "README.md").read_text("utf-8"))) == {
        PYTHON_VERSION
    }


def test_constraints_are_exact_versions_without_urls_or_paths():
    assert not [line for line in CONSTRAINTS if not re.fullmatch(r"[\w.-]+==[\w.]+( ; [^/@]+)?", line)]


def test_every_requirement_has_satisfying_pin():
    pins = dict(line.split(" ;")[0].split("==") for line in CONSTRAINTS)
    project = PYPROJECT["project"]
    requirements = map(
        Requirement, chain(project["dependencies"], *project["optional-dependencies"].values())
    )
    external = [requirement for requirement in requirements if requirement.name != project["name"]]
    assert not [
        str(requirement)
        for requirement in external
        if requirement.name not in pins or pins[requirement.name] not in requirement.specifier
    ]
