"""The command `workbench warm`, which fills a cache from a log."""

from pathlib import Path

from workbench.cli.options import TrustCode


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
        A file with one question in each row.
    folder
        The cache's folder, or a redis:// URL.
    calls
        The maximum number of answers to fetch.
    dollars
        The maximum cost, at the configured prices.
    user
        Store the answers for this user only.
    follow_ups
        Learn which question follows which within a session, and export the settings to this file.
    columns
        The columns, if they are not recognised: text=NAME, and with --follow-ups group=NAME for the session.
    """
    from workbench.cache.cache import SemanticCache
    from workbench.config.exporting import existing_config
    from workbench.tuning import warm as warming

    if follow_ups:
        existing_config(follow_ups)  # A file that cannot be edited is refused before any answer is paid for.
    with SemanticCache.from_yaml(config, folder, trust_code=trust_code) as cache:
        report = warming.warm(
            cache, log, calls=calls, dollars=dollars, follow_ups=bool(follow_ups), columns=columns, user=user
        )
        print(report)
        if follow_ups:
            print(f"Wrote {cache.export(follow_ups)}.")
    return 1 if report.problem and not report.stored else 0
