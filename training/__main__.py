"""Writes the weights of the built-in classifiers. Run `python -m training` in the repository root."""

import argparse

from safetensors.numpy import load, save

from training.conversation import fit_conversation
from training.kinds import MODELS, fit_model
from workbench.cache.classifiers import WEIGHTS

parser = argparse.ArgumentParser(description=__doc__)
choices = [*MODELS, "conversation"]
parser.add_argument("--only", nargs="+", choices=choices, default=choices, help="train only these classifiers")
only = parser.parse_args().only
for model in MODELS:
    if model in only:
        tensors = fit_model(model)
        WEIGHTS.write_bytes(save(load(WEIGHTS.read_bytes()) | tensors, {"format": "1"}))
if "conversation" in only:
    for path, classifier in fit_conversation().items():
        path.write_bytes(classifier.to_bytes())
