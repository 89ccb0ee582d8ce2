"""The attention lab: a relation graph as a bias on the attention scores of a frozen model.

Start at `lab.py`. A question and its graph (`examples`) become a tokenised prompt in which the entities are located
(`prompts`). A `Bias` turns that prompt into tensors (`bias`, `learned_bias`, `paths`), which `backend` adds to the
attention scores while `runner` runs the model.
"""
