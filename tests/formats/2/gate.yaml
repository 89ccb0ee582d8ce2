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
  learned: null
  # Kinds of question, with their treatment, lifetime or key.
  policies: []
  # After those: order numbers, recent things and live state.
  builtin_policies: true
  # Seconds that an entry of no class lives; null for no limit.
  ttl: 2592000.0
  # The same for each class.
  lifetimes:
    static: null
    slow: 604800.0
    fast: 3600.0
  # For a kind of key, the module:function that gives its version; null if the program tracks it.
  versions: {}
  # Change this ...
  knowledge_version: null
  # ... or this to start afresh.
  model_version: null
  # How long an outdated answer may be served as it refreshes.
  stale_for: null
  # The share of hits compared with a fresh answer, in the background.
  audit: 0.0
  # Answers fetched before they are asked for.
  prefetch:
    # For a question, the one that tends to come next.
    follows: {}
    # The budget of each process.
    calls_per_hour: 60
  # When the dashboard raises an alert.
  alerts:
    # The share of rated hits that may be wrong.
    wrong_hits: 0.02
    # The share of audited answers that may differ from a fresh one.
    drifted: 0.05
    # The least mean confidence of the entries that have one.
    confidence: 0.7
  # Beyond this, the least trusted and least recently used go.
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

# What happens when a model or a search fails.
faults:
  # Seconds until the first token (an endpoint: 120).
  first_token: null
  # Seconds between two tokens (60).
  silence: null
  # Seconds for the whole answer (600).
  total: null
  # Further attempts, only before the first token (2).
  retries: null
  # Failures in a row after which a model is given a rest (5).
  failures: null
  # Seconds until a resting model, or the vector search, is tried again.
  rest: 30.0
  # Answers when the model does not, under its own name.
  fallback: null
  # After three vector searches this slow, exact matches only.
  slow_search: 1.0

# What the model is told besides the question.
conversation:
  # Leaves the history out when the question stands alone; true for on.
  gate:
    # A safetensors file beside this one; null for the built-in gate.
    weights: gate.3ea653b2.safetensors
    sha256: 3ea653b2df14d25b610f0bb3b02533cdc092747975918d8877761e47a4a1ed88
    # From this probability on, the history stays; null as trained.
    doubt: null
  # Tokens for the prompt of a conversation with memory.
  budget: 4000
  # Trigger words, and the lookups whose values enter the prompt.
  facts: []

# When `workbench check` fails.
gaps:
  # The least share of identical answers.
  determinism: 0.95
  # The most answers that unrelated context may change.
  bleed: 0.15
  # How far the coverage of terms may fall from the last good run.
  coverage_drop: 0.05
  # The least share of chains answered rightly.
  hops: 0.5
  # A fall this large is a regression, even if it is not significant.
  drop: 0.1

# What the settings were tuned to. A record: it decides nothing.
tuning: null
