"""Properties of the package's structure that keep it quick to read."""

import ast
import sys
from collections import Counter
from pathlib import Path

import grimp
import networkx

import workbench

PACKAGE = Path(workbench.__file__).parent


def test_no_imports_form_a_cycle():
    imports = grimp.build_graph("workbench", cache_dir=None)
    graph = networkx.DiGraph(
        (module, imported)
        for module in imports.modules
        for imported in imports.find_modules_directly_imported_by(module)
    )
    assert len(graph) > 100
    assert [sorted(group) for group in networkx.strongly_connected_components(graph) if len(group) > 1] == []


def test_no_class_name_is_used_twice():
    trees = [ast.parse(file.read_text(encoding="utf-8")) for file in PACKAGE.rglob("*.py")]
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_an_exact_hit_enters_at_most_12_files(cache):
    files = set()

    def note_file(frame, event, argument):
        if event == "call" and Path(frame.f_code.co_filename).is_relative_to(PACKAGE):
            files.add(frame.f_code.co_filename)

    def answer(question):
        return "In Settings."

    cache.ask("How do I reset my password?", answer, user="ann")
    sys.setprofile(note_file)
    try:
        result = cache.ask("How do I reset my password?", answer, user="ann")
    finally:
        sys.setprofile(None)
    assert result.tier == "exact"
    assert 1 < len(files) <= 12, sorted(files)
