import ast
from pathlib import Path

import workbench


def test_type_checkers_see_the_same_names_as_the_lazy_imports():
    tree = ast.parse(Path(workbench.__file__).read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    for_type_checkers = {alias.name: node.module for node in imports for alias in node.names if alias.asname}
    assert for_type_checkers == {name: module for name, module in workbench._MODULES.items() if "ipython" not in name}
