import pytest

from workbench.cli import main


@pytest.fixture
def workbench(capsys, tmp_path, monkeypatch):
    """Return a function that runs a command, and returns its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code or 0, *capsys.readouterr()

    return run
