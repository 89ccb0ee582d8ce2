"""The settings in force: the file's, and a canary's. A new release is whole and warm before it takes over."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path

from workbench.cache.cache import SemanticCache
from workbench.cache.scope import digest
from workbench.config.gateway import ApiKeySettings, GatewaySettings
from workbench.config.loading import read_config
from workbench.config.root import Config
from workbench.errors import ConfigError


@dataclass(frozen=True)
class Variant:
    """`version` is a digest of all its settings but the gateway's own."""

    cache: SemanticCache
    version: str


@dataclass(frozen=True)
class Release:
    settings: GatewaySettings
    keys: dict[str, ApiKeySettings]  # by SHA-256
    main: Variant
    canary: Variant | None

    def variant(self, who: str) -> Variant:
        """A user stays on one side, in every process, and a larger share only adds users."""
        share = self.settings.canary.share if self.settings.canary else 0
        return self.canary if self.canary and int.from_bytes(digest(who)[:4]) < share * 2**32 else self.main

    def warm(self) -> None:
        for variant in filter(None, (self.main, self.canary)):
            variant.cache.prepare()


def sha256(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def _keys(settings: GatewaySettings) -> dict[str, ApiKeySettings]:
    keys = {}
    for key in settings.keys:
        if key.key_env and not os.environ.get(key.key_env, "").strip():
            raise ConfigError(f"set the environment variable {key.key_env} to the key of the tenant {key.tenant}")
        if (hashed := key.sha256 or sha256(os.environ[key.key_env or ""].strip())) in keys:
            raise ConfigError(f"the key of the tenant {key.tenant} is listed twice")
        keys[hashed] = key
    return keys


class Releases:
    def __init__(self, file: Path, place: str, public: bool, trust_code: bool = False) -> None:
        self._trust_code = trust_code  # It also holds for each reload, and for the canary's file.
        self._file, self._public, self._watched = file, public, [file]
        self._seen = self._stamps()
        config = self._read()
        self.cache = SemanticCache(place, config)
        self.now = self._release(config)
        self._seen += self._stamps()[1:]

    def _read(self) -> Config:
        config = read_config(self._file, trust_code=self._trust_code)
        keyed = self._public or (hasattr(self, "now") and self.now.keys)
        if keyed and not (config.gateway and config.gateway.keys):
            why = "listen beyond loopback" if self._public else "give up its keys while it runs"
            raise ConfigError(f"{self._file} has no gateway.keys, and the gateway does not {why} without them")
        return config

    def _release(self, config: Config) -> Release:
        settings = config.gateway or GatewaySettings()
        second = self._file.parent / settings.canary.config if settings.canary and settings.canary.share else None
        self._watched = [self._file, *filter(None, [second])]
        canary = self._variant(read_config(second, trust_code=self._trust_code)) if second else None
        return Release(settings, _keys(settings), self._variant(config), canary)

    def _variant(self, config: Config) -> Variant:
        cache = self.cache.with_config(config)
        local = {"gateway": True, "cache": {"learned": {"weights"}}, "conversation": {"gate": {"weights"}}}
        return Variant(cache, digest(cache.config.model_dump_json(exclude=local)).hex()[:8])  # type: ignore[arg-type]

    def _stamps(self) -> list[bytes | None]:
        return [file.read_bytes() if file.is_file() else None for file in self._watched]

    def follow(self) -> bool | None:
        """Look at the files. None if they are as they were; otherwise whether the new settings were taken."""
        if (stamps := self._stamps()) == self._seen:
            return None
        self._seen, log = stamps, logging.getLogger("workbench")
        try:
            release = self._release(self._read())
            release.warm()
        except Exception as error:
            log.error("the new settings are refused, and the old ones stay: %s", error)
            return False
        finally:
            self._seen = stamps[:1] + self._stamps()[1:]
        self.now = release
        log.info("settings %s are in force", release.main.version)
        return True
