"""The commands `workbench tune` and `workbench replay`."""

import json
from pathlib import Path

from workbench._core.outputs import write_output
from workbench.cli.options import OptionalOutput, Output, Switch, TrustCode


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
        The settings to start from. The default is the output file, if it exists.
    columns
        The columns, if they are not recognised: a=NAME,b=NAME,same=NAME or text=NAME,group=NAME.
    learn
        With --no-learn, tune only the similarity threshold.
    fine_tune
        Fine-tune the embedder too, which takes minutes.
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
    output: OptionalOutput = None,
    columns: str | None = None,
    trust_code: TrustCode = False,
) -> None:
    """Show what the settings decide on a log, from an empty cache, or on labelled pairs.

    Parameters
    ----------
    config
        An exported YAML file.
    log
        The questions in order. If they have groups, each hit is counted as right or wrong.
    output
        Write each decision here, as JSON Lines.
    columns
        The columns, if they are not recognised: text=NAME,group=NAME or a=NAME,b=NAME,same=NAME.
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
        print(
            f"{labels.source}: {outcomes.hits:,} of {labels.size:,} requests hit. "
            "Add a group column to see how many of those hits are right."
        )
    if output:
        lines = []
        for row in outcomes.rows:
            decision = {
                "asked": row.asked,
                "hit": row.hit,
                "matched": row.stored if row.hit else None,
                "right": row.same if row.hit and labels.labelled else None,
                "reason": row.reason,
            }
            lines.append(json.dumps(decision, ensure_ascii=False) + "\n")
        write_output(output, "".join(lines), (".jsonl",), '{"asked": ')
