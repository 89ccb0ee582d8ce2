# semcache-workbench settings. Load them with SemanticCache.from_yaml(FILE, FOLDER).

# The version of this file's layout.
format: 1

# All that a hit or a miss depends on.
cache:
  # Least cosine similarity at which a stored question is considered.
  threshold: 0.55
  # Below this similarity a match must also stand out ...
  close: 0.88
  # ... by this much from the next stored question.
  margin: 0.15
  # How many of the nearest stored questions are considered.
  candidates: 8
  # Thresholds hold only for these models.
  embedders:
    # For Latin script.
    english:
      model: Xenova/all-MiniLM-L6-v2
      revision: 751bff37182d3f1213fa05d7196b954e230abad9
      runtime: onnx
    # For Chinese and all other scripts.
    multilingual:
      model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
      revision: e8f8c211226b894fcb81acc59f3b34ba3efd5f42
      runtime: onnx
  # The model that settles English rewordings.
  entailment:
    model: cross-encoder/nli-deberta-v3-xsmall
    revision: a150876415327c80daeff35ca6f68f5ed8cf5c24
    # Least probability, both ways, when only grammar differs ...
    grammar: 0.75
    # ... when words differ ...
    reworded: 0.85
    # ... when just one word took another's place ...
    swapped: 0.95
    # ... and when those are no synonyms and the match is not close.
    distant: 0.985
  # A chat model that may veto a reworded hit.
  judge: null
  # Fitted to labels; applies to questions that resemble them.
  learned:
    # A safetensors file beside this one.
    weights: semcache.a5a714ce.safetensors
    sha256: a5a714cedf5e5c9bdd093d3ece21e851c03fd08a2dbcffde915b81b1a3d90bec
    # Least calibrated probability that two questions are the same.
    threshold: 0.8
    # Checks that the labels showed to cost right hits: kept for look-alikes only, or skipped.
    relaxed:
      entailment: lookalikes
      condition: lookalikes
    # Opposites that the labels treat as the same.
    same_words: []
  # Kinds of question treated as strict, loose or never cached.
  policies:
  - name: secrets
    treat: never
    when:
      keywords:
      - api key
      patterns: []
      like: []
      likeness: 0.6
  # Seconds that an entry lives; null for no limit.
  ttl: null
  # Beyond this many entries the least recently used go.
  capacity: 1000000
  # How many lookups are remembered for stats and labelling.
  history: 100000

# The model that answers a miss. Keys are never stored.
chat:
  # A transformers model, openai:NAME, or with base_url the name that the endpoint knows.
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  # Any OpenAI-compatible endpoint.
  base_url: null
  # The environment variable that holds the key.
  api_key_env: OPENAI_API_KEY
  # The system prompt.
  system: null
  # Such as temperature and max_tokens.
  params: {}
  # Dollars per million tokens, to show the money saved.
  input_price: 2.5
  output_price: 10.0

# What the settings were tuned to. A record: it decides nothing.
tuning: null
