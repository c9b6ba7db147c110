"""Structural rules of the source. Lazy imports and those for types count."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
LAYERS = ["common", "models", "inference", "validation", "app"]


def get_module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(["truecurve", *(part for part in parts if part not in ("app", "__init__"))])


PATHS = {get_module_name(path): path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")}
NODES = {name: list(ast.walk(ast.parse(path.read_text("utf-8")))) for name, path in PATHS.items()}


def list_imports(nodes):
    """Every module that is named in an import, or as a string to be imported later."""
    names = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            members = {f"{node.module}.{alias.name}" for alias in node.names}
            names |= members if members <= PATHS.keys() else members | {node.module}
        elif isinstance(node, ast.Constant) and str(node.value).startswith("truecurve."):
            names.add(node.value)
    return names


GRAPH = {name: list_imports(nodes) & PATHS.keys() for name, nodes in NODES.items()}


def get_layer_index(name):
    return LAYERS.index(PATHS[name].relative_to(ROOT).parts[0])


def find_readers(identifier):
    """The modules that read this name or attribute."""
    return {
        name.removeprefix("truecurve.")
        for name, nodes in NODES.items()
        for node in nodes
        if identifier in (getattr(node, "attr", None), getattr(node, "id", None))
        and isinstance(node.ctx, ast.Load)
    }


def test_no_layer_imports_higher_layer():
    assert "truecurve.inference.plotting.figures" in GRAPH["truecurve.inference.results.fit"]  # a lazy import
    edges = [(name, imported) for name, imports in GRAPH.items() for imported in imports]
    assert not [edge for edge in edges if get_layer_index(edge[1]) > get_layer_index(edge[0])]


def test_imports_are_acyclic():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(PATHS)


def test_only_routes_import_nutpie_bridge():
    bridge = "truecurve.inference.mcmc.nutpie_bridge"
    assert [name for name, imports in GRAPH.items() if bridge in imports] == [
        "truecurve.inference.mcmc.routes"
    ]


def test_inference_packages_import_nothing():
    """A package that imports its own modules can deadlock with a thread that imports one of them first."""
    packages = [
        name for name, path in PATHS.items() if path.name == "__init__.py" and "inference" in path.parts
    ]
    assert packages
    assert not [name for name in packages if GRAPH[name]]


def test_class_names_are_unique():
    counts = Counter(
        node.name for nodes in NODES.values() for node in nodes if isinstance(node, ast.ClassDef)
    )
    assert not [name for name, count in counts.items() if count > 1]


def test_only_algorithms_module_tests_reducibility():
    assert find_readers("_is_reducible") | find_readers("is_reducible") == {"inference.algorithms"}


def test_only_predictor_factory_tests_nonlinearity():
    assert find_readers("is_nonlinear") == {"models.nonlinear.predictor"}
    assert find_readers("LinearPredictor") == {"models.nonlinear.predictor", "inference.algorithms"}


def test_tests_do_not_import_benchmarks():
    benchmarks = {path.stem for path in (ROOT / "benchmarks").glob("*.py")} | {"benchmarks"}
    for path in (ROOT / "tests").rglob("*.py"):
        imports = list_imports(ast.walk(ast.parse(path.read_text("utf-8"))))
        assert not {name.split(".")[0] for name in imports} & benchmarks, path
