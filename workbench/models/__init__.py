"""The model layer: embedders, the entailment model and chat models. Nothing here imports torch until it must."""
