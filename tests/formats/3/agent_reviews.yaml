# semcache-workbench agent. Load it with Agent.from_yaml(FILE).

# The version of this file's layout.
format: 1

# All that a verdict depends on.
agent:
  # A Python file of tools. It runs only if this file is trusted, or is loaded as a pack's folder.
  tools: null
  # Tools that the program passes as tools=[...]. A question that lacks one goes to review.
  program_tools:
  - contact
  # Paths are relative to this file.
  sources:
  - path: policy.md
  # The users behind each group name in a permission.
  groups: {}
  intents:
  - name: search
    when:
      patterns:
      - .
    tools:
    - use: contact
  # Dollars per million input and output tokens at an endpoint, for the traces.
  prices:
  - 2.5
  - 10.0
  arbiter:
    # Least freshness x confidence of a verified fact.
    threshold: 0.7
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
  # Written by an export, so that overturns still hold.
  reviews:
  - state: overturned
    answer: null
    subject:
      question: Who approves expense claims?
      intent: null
      slots: 2925a7b520103070
      answers:
      - c05028ab540ac8c7
      words:
      - 0fe42844b28d0a35
      - 7fef0995cd1cb066
      documents:
      - - fc1bfec156c42732
      quotes:
      - - 18f184f853527ca3
  - state: accepted
    answer: null
    subject:
      question: Who approves travel requests?
      intent: null
      slots: 2925a7b520103070
      answers:
      - c05028ab540ac8c7
      words:
      - 0fe42844b28d0a35
      - 7fef0995cd1cb066
      documents:
      - - fc1bfec156c42732
      quotes:
      - - 18f184f853527ca3
