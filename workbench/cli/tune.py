"""`workbench tune` and `replay`. Each imports what it needs, so that `--help` is quick."""

import json
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from workbench._core.outputs import write_output

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
Switch = Annotated[bool, Parameter(negative="")]
TrustCode = Annotated[
    bool, Parameter(negative="", help="Let the YAML file import and run the Python code that it names.")
]


def tune(
    labels: Path,
    /,
    *,
    output: Output = Path("semcache.yaml"),
    max_wrong: float = 0.05,
    config: Path | None = None,
    columns: str | None = None,
    learn: bool = True,
    fine_tune: Switch = False,
    trust_code: TrustCode = False,
) -> None:
    """Tune the cache on labels, and write its settings as YAML.

    Parameters
    ----------
    labels
        Pairs (a, b, same) or a log (text, group), in CSV, TSV, JSON Lines or xlsx.
    output
        The file to write. An existing one keeps its other settings. Learned weights go beside it.
    max_wrong
        The bound on the share of hits that are wrong.
    config
        Settings to start from; by default those in the output file, if it exists.
    columns
        a=NAME,b=NAME,same=NAME or text=NAME,group=NAME.
    learn
        With --no-learn, move only the similarity threshold.
    fine_tune
        Train the whole embedder too (minutes).
    """
    from workbench.config.exporting import existing_config
    from workbench.config.loading import read_config
    from workbench.tuning import tune as tuner

    existing = existing_config(output)  # A file that cannot be edited is refused before the work begins.
    start = tuner.without_trained_weights(existing) if existing else None
    if config:
        start = read_config(config, trust_code=trust_code)
    tuning = tuner.tune(labels, max_wrong, config=start, columns=columns, learn=learn, fine_tune=fine_tune)
    print(tuning)
    print(f"Wrote {tuning.export(output)}.")


def replay(
    config: Path,
    log: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    columns: str | None = None,
    trust_code: TrustCode = False,
) -> None:
    """Show what the settings decide on a log, from an empty cache, or on labelled pairs.

    Parameters
    ----------
    config
        An exported YAML file.
    log
        Questions in order. With groups, hits are judged right or wrong.
    output
        Write each decision here, as JSON Lines.
    columns
        text=NAME,group=NAME or a=NAME,b=NAME,same=NAME.
    """
    from workbench.cache.decision import Decider
    from workbench.config.loading import read_config
    from workbench.tuning.labels import read_labels
    from workbench.tuning.replay import operating_point, replay_labels

    settings = read_config(config, trust_code=trust_code).cache
    labels = read_labels(log, columns)
    outcomes = replay_labels(Decider(settings), labels)
    if labels.labelled:
        print(f"{labels.source}: {operating_point(outcomes, settings.threshold)}.")
    else:
        print(f"{labels.source}: {outcomes.hits:,} of {labels.size:,} requests hit; with no groups, none is judged.")
    if output:
        decisions = (
            {
                "asked": row.asked,
                "hit": row.hit,
                "matched": row.stored if row.hit else None,
                "right": row.same if row.hit and labels.labelled else None,
                "reason": row.reason,
            }
            for row in outcomes.rows
        )
        lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in decisions)
        write_output(output, lines, (".jsonl",), '{"asked": ')
