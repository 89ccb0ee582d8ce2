import json
import shutil

import pytest

from workbench.notebook.cache_location import folder_for, remember


def notebook(path, *cells):
    path.write_text(json.dumps({"cells": [{"id": cell} for cell in cells]}))
    return path


def opened(path, running_cell=None):
    folder = folder_for(path, path.parent)
    folder.mkdir(parents=True, exist_ok=True)
    remember(path, folder, running_cell)
    return folder


def test_a_renamed_notebook_keeps_its_cache_from_a_new_one_with_its_old_name(tmp_path):
    original = opened(notebook(tmp_path / "Untitled.ipynb", "one"))
    renamed = (tmp_path / "Untitled.ipynb").rename(tmp_path / "报告.ipynb")
    assert opened(notebook(tmp_path / "Untitled.ipynb", "two")) != original
    assert opened(renamed) == original


def test_a_copy_starts_afresh_but_a_move_by_copying_does_not(tmp_path):
    first = notebook(tmp_path / "a.ipynb", "one")
    original = opened(first)
    assert opened(shutil.copy(first, tmp_path / "copy.ipynb")) != original
    moved = shutil.copy(first, tmp_path / "b.ipynb")
    first.unlink()
    assert opened(moved) == original


def test_a_notebook_that_was_checked_out_again_keeps_its_cache(tmp_path):
    original = opened(notebook(tmp_path / "a.ipynb", "one"))
    notebook(tmp_path / "new.tmp", "two").replace(tmp_path / "a.ipynb")
    assert opened(tmp_path / "a.ipynb") == original


def test_a_notebook_that_was_rewritten_and_renamed_keeps_its_cache(tmp_path):
    original = opened(notebook(tmp_path / "a.ipynb", "one"))
    assert opened(notebook(tmp_path / "a.ipynb", "two").rename(tmp_path / "b.ipynb")) == original


@pytest.mark.parametrize("renamed_first", [True, False])
@pytest.mark.parametrize(
    ("saved_cells", "running_cell", "by_copying"),
    [([], None, False), (["deleted"], None, False), ([], "one", False), ([], "one", True)],
)
def test_a_notebook_that_ran_before_it_was_saved_keeps_its_cache(
    tmp_path, saved_cells, running_cell, by_copying, renamed_first
):
    untitled = tmp_path / "Untitled.ipynb"
    original = opened(notebook(untitled, *saved_cells), running_cell)
    notebook(untitled, "one")
    renamed = tmp_path / "report.ipynb"
    if by_copying:
        shutil.copy(untitled, renamed)
        untitled.rename(tmp_path / "trash")
    else:
        untitled.rename(renamed)
    notebook(untitled)
    folders = {path: opened(path) for path in ([renamed, untitled] if renamed_first else [untitled, renamed])}
    assert folders[renamed] == original != folders[untitled]
    assert {path: opened(path) for path in folders} == folders
