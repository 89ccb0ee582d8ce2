"""Writes the weights of the built-in classifiers. Run `python -m training` in the repository root."""

import argparse

from safetensors.numpy import save

from training.conversation import fit_conversation
from training.kinds import fit_all
from workbench.cache.classifiers import WEIGHTS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", choices=["kinds", "conversation"], help="train only this group of classifiers")
only = parser.parse_args().only
if only in (None, "kinds"):
    WEIGHTS.write_bytes(save(fit_all(), {"format": "1"}))
if only in (None, "conversation"):
    for path, classifier in fit_conversation().items():
        path.write_bytes(classifier.to_bytes())
