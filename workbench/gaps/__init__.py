"""Evaluation of a model, function or agent (the "subject"): where does it fail?

`gaps.Gaps` is the entry point. It runs the probes in `determinism`, `bleed`, `drift` and `hops`, and the golden sets in
`golden`. Each of them asks the subject through `subject.Subject`, and the results go into a `report.GapReport`.
"""
