"""`workbench warm`."""

from pathlib import Path

from workbench.cli.tune import TrustCode


def warm(
    config: Path,
    log: Path,
    folder: str,
    /,
    *,
    calls: int = 100,
    dollars: float | None = None,
    user: str | None = None,
    follow_ups: Path | None = None,
    columns: str | None = None,
    trust_code: TrustCode = False,
) -> int:
    """Fill a cache with the configured model's answers to a log's commonest questions.

    Parameters
    ----------
    config
        An exported YAML file.
    log
        Questions, one a row.
    folder
        The cache.
    calls
        The most answers to fetch.
    dollars
        The most to spend, at the configured prices.
    user
        Store the answers for this user only.
    follow_ups
        Learn which question follows which within a session, and write the settings with that to this file.
    columns
        text=NAME, and for follow-ups group=NAME for the session, if they are not recognised.
    """
    from workbench.cache.cache import SemanticCache
    from workbench.config.exporting import existing_config
    from workbench.tuning import warm as warming

    if follow_ups:
        existing_config(follow_ups)  # A file that cannot be edited is refused before any answer is paid for.
    with SemanticCache.from_yaml(config, folder, trust_code=trust_code) as cache:
        done = warming.warm(
            cache, log, calls=calls, dollars=dollars, follow_ups=bool(follow_ups), columns=columns, user=user
        )
        print(done)
        if follow_ups:
            print(f"Wrote {cache.export(follow_ups)}.")
    return int(bool(done.problem and not done.stored))
