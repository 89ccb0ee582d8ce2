"""Text processing for English and Chinese that needs no neural model.

- Basics: `normalize`, `sentences`, `numbers` and `values` (dates and clause numbers).
- Tokenising: `tokenize`, with `terms`, `english`, `chinese` and `lexicon`.
- Comparing two questions: `alignment` and `checks`, with `roles`, `nouns`, `opposites` and `function_words`.
- Comparing an answer with the expected one: `clauses`, `mentions`, `polarity`, `quantities` and `lexical_match`.
"""
