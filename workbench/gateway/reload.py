"""Hot reloading of the settings file, and canary releases."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.cache.cache import SemanticCache
from workbench.cache.scope import digest
from workbench.config.gateway import ApiKeySettings, GatewaySettings
from workbench.config.loading import read_config
from workbench.config.root import Config
from workbench.errors import ConfigError
from workbench.gateway.auth import load_api_keys

_log = logging.getLogger("workbench")

# The version leaves out the gateway's section, and the paths of weights, which differ between machines.
_NOT_IN_VERSION: Any = {"gateway": True, "cache": {"learned": {"weights"}}, "conversation": {"gate": {"weights"}}}


@dataclass(frozen=True)
class ConfigVariant:
    """The cache under the main settings or the canary's. `version` is a short digest of those settings."""

    cache: SemanticCache
    version: str


@dataclass(frozen=True)
class ActiveConfig:
    """All settings at one moment. A request keeps the ones that it started with.

    Attributes:
        settings: The `gateway` section of the main file.
        api_keys: The API keys by their SHA-256.
        main: The variant for most users.
        canary: The variant for a share of the users, if there is one.
    """

    settings: GatewaySettings
    api_keys: dict[str, ApiKeySettings]
    main: ConfigVariant
    canary: ConfigVariant | None

    @property
    def canary_share(self) -> float:
        """The share of the users who get the canary, from 0 to 1."""
        return self.settings.canary.share if self.settings.canary else 0

    def variant_for(self, user: str) -> ConfigVariant:
        """Return a user's variant. It is the same in every process, and a larger share only adds users."""
        if self.canary is None:
            return self.main
        position = int.from_bytes(digest(user)[:4]) / 2**32
        return self.canary if position < self.canary_share else self.main

    def warm_up(self) -> None:
        """Load the models of both variants."""
        self.main.cache.prepare()
        if self.canary:
            self.canary.cache.prepare()


class ConfigReloader:
    """Opens the cache, and replaces its settings when their files change.

    Args:
        file: The main settings file.
        place: The cache's folder or Redis URL.
        public: Whether the gateway listens beyond loopback. It then needs API keys.
        trust_code: Whether the files may name code. It also holds for each reload and for the canary's file.

    Attributes:
        active: The settings for new requests.
        cache: The cache whose store all variants share.

    Raises:
        ConfigError: The settings are invalid.
    """

    def __init__(self, file: Path, place: str, public: bool, trust_code: bool = False) -> None:
        self._file = file
        self._public = public
        self._trust_code = trust_code
        self._canary_file: Path | None = None
        self._main_content = _content(file)
        config = self._read_main(had_keys=False)
        self.cache = SemanticCache(place, config)
        self.active = self._build(config)
        self._canary_content = _content(self._canary_file)

    def reload_if_changed(self) -> bool | None:
        """Return None if the files have not changed, and otherwise whether the new settings were accepted.

        New settings take over only after their models are loaded. Invalid ones are logged, and the old ones stay.
        """
        main_content = _content(self._file)
        if main_content == self._main_content and _content(self._canary_file) == self._canary_content:
            return None
        self._main_content = main_content
        try:
            new = self._build(self._read_main(had_keys=bool(self.active.api_keys)))
            new.warm_up()
        except Exception as error:
            _log.error("the new settings were rejected, so the old ones stay in use: %s", error)
            return False
        finally:
            self._canary_content = _content(self._canary_file)
        self.active = new
        _log.info("now using the settings with version %s", new.main.version)
        return True

    def _read_main(self, had_keys: bool) -> Config:
        config = read_config(self._file, trust_code=self._trust_code)
        if config.gateway and config.gateway.keys:
            return config
        if self._public:
            raise ConfigError(f"{self._file} has no gateway.keys: add keys to listen beyond loopback")
        if had_keys:
            raise ConfigError(f"{self._file} has no gateway.keys any more: restart the gateway to run without keys")
        return config

    def _build(self, config: Config) -> ActiveConfig:
        settings = config.gateway or GatewaySettings()
        self._canary_file = None
        canary = None
        if settings.canary and settings.canary.share:
            self._canary_file = self._file.parent / settings.canary.config
            canary = self._variant(read_config(self._canary_file, trust_code=self._trust_code))
        return ActiveConfig(settings, load_api_keys(settings), self._variant(config), canary)

    def _variant(self, config: Config) -> ConfigVariant:
        cache = self.cache.with_config(config)
        version = digest(cache.config.model_dump_json(exclude=_NOT_IN_VERSION)).hex()[:8]
        return ConfigVariant(cache, version)


def _content(file: Path | None) -> bytes | None:
    return file.read_bytes() if file and file.is_file() else None
