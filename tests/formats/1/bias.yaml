# semcache-workbench attention bias. Load it with AttentionLab.from_yaml(FILE), or name it as a chat model.

# The version of this file's layout.
format: 1

# A model with a bias on its attention.
attention:
  # The bias holds for these weights only.
  model:
    model: owner/model
    revision: 000000000000000000000000000000000000000a
  bias:
    kind: learned
    # Multiplies what is added to the attention scores.
    strength: 1.0
    # Null for all.
    layers: null
    # Numbers, or [layer, head] pairs; null for all.
    heads: null
    # [layer, head] pairs that are left alone.
    off:
    - - 0
      - 1
    # For hop_decay: what each further hop keeps.
    decay: 0.5
    # For span; by default the question.
    spans: []
  weights:
    file: bias.cab771d9.safetensors
    sha256: cab771d926a9c280818f8feea1ad9a8588e2a03e29e3e8491d9f4744db68f084
  # The triples and aliases that it answers from as a chat model.
  graph:
    file: bias.d0e37058.json
    sha256: d0e37058c385662fa075d1d22fce618f6b251642eefc2ecca369838140836d78
