"""Loading and validating settings."""

import pytest

from workbench import SemanticCache
from workbench.config.exporting import write_config
from workbench.config.loading import read_config
from workbench.config.root import Config
from workbench.errors import ConfigError


def test_an_export_is_commented_complete_and_loads_as_it_was(tmp_path):
    policy = {"name": "no: 是", "treat": "strict", "when": {"keywords": ["yes", "# x"], "patterns": [r"\d+"]}}
    cache = SemanticCache(tmp_path / "c", threshold=0.8, ttl=None, system="Line one.\n  Line: two", policies=[policy])
    path = cache.export(tmp_path / "deep" / "semcache.yaml")
    text = path.read_text(encoding="utf-8")
    assert read_config(path) == cache.config
    assert "# A stored question is considered if its cosine similarity reaches this." in text
    assert text.count("revision: ") == 3
    assert str(tmp_path) not in text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cache:\n  ttl: 5\n  treshold: 0.9\n", r"line 3: cache.treshold: unknown key \(did you mean threshold"),
        ("# note\ncache:\n  threshold: 85\n", r"line 3: cache.threshold: should be less than or equal to 1, not 85"),
        ("cache:\n  threshold: true\n", "line 2: cache.threshold: should be a number"),
        ("cache:\n  policies:\n  - name: a\n    treat: harsh\n", r"line 4: cache.policies.0.treat: should be 'never'"),
        (
            "cache:\n  policies:\n  - {name: a, treat: never, when: {patterns: ['(']}}\n",
            "line 3: .*not a valid regular expression",
        ),
        ("chat:\n  base_url: https://ann:pw@localhost/v1\n", "line 2: chat.base_url: must not contain a password"),
        ("chat:\n  api_key_env: sk-abc\n", "line 2: .*not the key itself"),
        ("chat:\n  params: {api_key: x}\n", "line 2: .*belongs in the environment"),
        ("format: 2\n", "line 1: format: 2 comes from a newer release"),
        ("cache:\n  ttl: 1\n  ttl: 2\n", "line 3: not valid YAML: found duplicate key"),
        ("cache: [\n", "not valid YAML"),
        ("cache: !!python/object/apply:os.getcwd []\n", "line 1: cache"),
        ("", "holds no settings"),
    ],
)
def test_a_bad_file_names_the_place(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(ConfigError, match=f"bad.yaml.*{message}"):
        read_config(tmp_path / "bad.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_load(tmp_path, encoding):
    (tmp_path / "c.yaml").write_bytes("chat:\r\n  system: 你好\r\n".encode(encoding))
    assert read_config(tmp_path / "c.yaml").chat.system == "你好"


def test_weights_travel_beside_the_file_and_are_checked(tmp_path, tuned):
    path = tuned.export(tmp_path / "a" / "semcache.yaml")
    moved = path.parent.rename(tmp_path / "b") / path.name
    assert "weights: semcache." in moved.read_text()
    assert read_config(moved).cache.decision() == tuned.config.cache.decision()
    (weights,) = moved.parent.glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1] + b"x")
    with pytest.raises(ConfigError, match="does not match its checksum"):
        read_config(moved)
    weights.unlink()
    with pytest.raises(ConfigError, match="is missing"):
        read_config(moved)


def test_figures_go_when_the_settings_that_they_describe_change(tuned):
    assert tuned.config.with_settings({"ttl": 5}).tuning.certified
    assert tuned.config.with_settings({"threshold": 0.2}).tuning is None
    with pytest.raises(ConfigError, match="fit the present embedder only"):
        tuned.config.with_settings({"embedder": "other/model"})


def test_an_absolute_model_path_is_not_exported(tmp_path):
    with pytest.raises(ConfigError, match="absolute path"):
        write_config(Config().with_settings({"model": str(tmp_path)}), tmp_path / "c.yaml")
