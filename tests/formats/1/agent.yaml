# semcache-workbench agent. Load it with Agent.from_yaml(FILE).

# The version of this file's layout.
format: 1

# All that a verdict depends on.
agent:
  # A Python file of tools, which is run when this file is loaded.
  tools: null
  # Paths are relative to this file.
  sources:
  - path: menu.csv
    authority: 1.0
  # The users behind each group name in a permission.
  groups: {}
  intents:
  - name: price
    when:
      keywords:
      - price
    tools:
    - use: lookup
      gives: price
      args:
        table: menu
        key: tea
        column: price
    - use: lookup
      gives: since
      args:
        table: menu
        key: tea
        column: since
    - use: calculate
      gives: double
      args:
        expression: price * 2
    requires:
      price:
        kind: number
      since:
        kind: date
    conclusions:
    - answer: Tea was {price} on {since}.
  # Dollars per million input and output tokens at an endpoint, for the traces.
  prices:
  - 2.5
  - 10.0
  arbiter:
    # Least freshness x confidence of a verified fact.
    threshold: 0.8
    # By how much it has to lead a conflicting one of equal authority.
    margin: 0.1
    # The age at which a dated source's freshness is 0.5.
    half_life_days: 1095.0
  retrieval:
    # Weights in the fusion of ranks; 0 turns a ranking off.
    bm25: 1.0
    vectors: 1.0
    graph: 1.0
    # How many passages the cross-encoder reranks.
    rerank: 12
    # How many mentions in a row a search follows.
    hops: 1
    # How many passages a reader is given.
    passages: 4
    # Seconds after which a ranking drops out.
    timeout: 5.0
  models:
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
    reranker:
      model: cross-encoder/ms-marco-MiniLM-L6-v2
      revision: 233902d25c440f23af6f7d6e94d2946bac0bee0a
    multilingual_reranker:
      model: cross-encoder/mmarco-mMiniLMv2-L12-H384-v1
      revision: 1427fd652930e4ba29e8149678df786c240d8825
    # Extractive models that have to agree on a span. The first may also say that there is none.
    readers:
    - model: deepset/roberta-base-squad2
      revision: adc3b06f79f797d1c575d5479d6f5efe54a9e3b4
      sha256: null
    - model: distilbert/distilbert-base-cased-distilled-squad
      revision: 564e9b582944a57a3e586bbb98fd6f0a4118db7f
      sha256: null
    # The same for Chinese and other scripts.
    multilingual_readers: []
    # A T5 model that is shown the passage alone, and has to give the readers' answer.
    checker:
      model: google/flan-t5-base
      revision: 7bcac572ce56db69c1ea7c8af255c5d7c9672fc2
    # A chat model that reads too. Its quotes are checked.
    chat: null
