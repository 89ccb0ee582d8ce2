"""The option types that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

_OUTPUT = Parameter(name=["--output", "-o"])

Output = Annotated[Path, _OUTPUT]
OptionalOutput = Annotated[Path | None, _OUTPUT]
Switch = Annotated[bool, Parameter(negative="")]  # A flag that has no --no-… form.
TrustCode = Annotated[
    bool, Parameter(negative="", help="Let the YAML file import and run the Python code that it names.")
]
