"""The commands for production: `workbench serve`, `rollback`, `copy` and `export`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from workbench.cli.options import OptionalOutput, TrustCode
from workbench.errors import InputError


def serve(
    config: Path,
    /,
    *,
    upstream: str,
    port: int = 8000,
    host: str = "127.0.0.1",
    cache: Annotated[str, Parameter(env_var="WORKBENCH_CACHE")] = ".semcache/_gateway",
    trust_code: TrustCode = False,
) -> None:
    """Serve /v1/chat/completions through the cache.

    Parameters
    ----------
    config
        An exported YAML file. It is read again when it changes.
    upstream
        The base URL of an OpenAI-compatible server, such as https://api.openai.com/v1.
    port
        The port to listen on.
    host
        The address to listen on. Any address other than loopback needs API keys in gateway.keys.
    cache
        Where to store the cache: a folder, or a redis:// URL.
    """
    try:
        from workbench.gateway.server import run
    except ImportError as error:
        raise InputError(f'the gateway needs {error.name}: pip install ".[production]" in the clone') from None
    run(config, upstream, host, port, cache, trust_code)


def rollback(config: Path, /) -> None:
    """Take all users off the canary. Every gateway that reads this file follows within a second.

    Parameters
    ----------
    config
        The YAML file that the gateways serve.
    """
    from workbench.config.exporting import write_section
    from workbench.config.loading import read_config

    gateway = read_config(config, sections=["gateway"]).gateway
    if not (gateway and gateway.canary):
        raise InputError(f"{config} has no gateway.canary")
    write_section(config, "gateway", gateway.changed({"canary.share": 0}))
    print(f"No user runs the canary of {config} now.")


def copy(
    source: str, target: str, /, *, config: Path | None = None, tenant: str | None = None, trust_code: TrustCode = False
) -> None:
    """Copy a cache's unexpired entries and its labels.

    Parameters
    ----------
    source
        The cache to copy from: a folder, or a redis:// URL.
    target
        The cache to copy to: a folder, or a redis:// URL.
    config
        The settings, if their embedders or capacity are not the defaults.
    tenant
        Store the entries under this tenant of the gateway.
    """
    from workbench.cache.cache import SemanticCache
    from workbench.cache.stores.sqlite_schema import FILE
    from workbench.config.loading import config_of

    if "://" not in source and not Path(source, FILE).exists():
        raise InputError(f"there is no cache in {source}")
    with SemanticCache(source, config_of(config, trust_code=trust_code)) as opened:
        if not (len(opened) or opened.labels()):
            raise InputError(f"the cache in {opened.place} is empty: check its folder or URL")
        print(f"Copied {opened.copy_to(target, tenant=tenant):,} entries, and the labels.")


def export(
    config: Path,
    labels: Path,
    /,
    *,
    to: Literal["litellm", "redisvl", "gptcache"],
    output: OptionalOutput = None,
    max_wrong: float = 0.05,
    columns: str | None = None,
    trust_code: TrustCode = False,
) -> None:
    """Write another product's settings, with a threshold that is tuned for its way of matching.

    Parameters
    ----------
    config
        An exported YAML file.
    labels
        Pairs (a, b, same) or a log (text, group).
    to
        The product to write settings for.
    output
        The file to write. The default is PRODUCT.yaml.
    max_wrong
        The bound on the share of hits that are wrong.
    columns
        The columns, if they are not recognised: a=NAME,b=NAME,same=NAME or text=NAME,group=NAME.
    """
    from workbench.tuning.other_caches.export import export_to

    print(export_to(to, labels, output, config=config, max_wrong=max_wrong, columns=columns, trust_code=trust_code))
