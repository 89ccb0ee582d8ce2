"""A settings file runs no code unless it is trusted, keeps its text as written, and survives every export."""

import random
import re
import shutil

import pytest

from helpers import PACKS, ROOT
from real_kernel import kernel_in
from workbench import Agent, SemanticCache, tune
from workbench.attention.export import read_export, write_export
from workbench.cli import main
from workbench.config.agent import AgentSettings
from workbench.config.exporting import write_config, write_section
from workbench.config.loading import read_config
from workbench.config.parsing import parse_value
from workbench.config.root import Config
from workbench.errors import ConfigError
from workbench.gaps.gaps import Gaps
from workbench.gateway.reload import ConfigReloader

LABELS = "a,b,same\nHow do I pay?,How can I pay?,1\n"
NAMES_CODE = {
    "cache.versions.knowledge": "cache:\n  versions: {knowledge: 'shop_state:read'}\n",
    "conversation.facts.0.lookup": (
        "conversation:\n  facts: [{name: price, when: {keywords: [pay]}, lookup: 'shop_state:read'}]\n"
    ),
}
GATEWAY = f"""\
# 网关的密钥 are rotated in May.
gateway:
    keys:
        -   tenant: 007   # the first customer
            sha256: "{"ab" * 32}"
    in_flight: 010
"""
PRODUCTION = f"""\
# Production. Ask Ann before you edit it.
cache:
    threshold: 0.6  # chosen by hand
    # Legal asked for one day.
    ttl: 86400
    knowledge_version: 1.10
    versions: {{sku: 'shop.stock:version_of'}}
    policies:
        # Never store these.
        - name: secrets
          treat: never  # see the audit
          when: {{keywords: [password]}}

# The model.
chat:
    system: |
        Be brief.
        # This line is no comment.
    params:
        temperature: 0  # for tests

faults: {{retries: 1}}
conversation:
    gate: true
{GATEWAY}# The end.
"""


def command(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(arguments))
    return ended.value.code or 0


def comments(text):
    return sorted(re.findall(r"#.*", text.replace("# This line is no comment.", "")))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.csv").write_text(LABELS)
    (tmp_path / "prod.yaml").write_text(PRODUCTION, encoding="utf-8")
    return tmp_path


@pytest.mark.parametrize("key", NAMES_CODE)
def test_a_file_imports_code_only_when_it_is_trusted(folder, monkeypatch, key):
    module = f"state_{key.partition('.')[0]}"
    (folder / f"{module}.py").write_text("open('imported', 'w').close()\ndef read(*_):\n    return 1\n")
    monkeypatch.syspath_prepend(folder)
    (folder / "code.yaml").write_text(NAMES_CODE[key].replace("shop_state", module))
    refusal = rf"code.yaml, line 2: {key} would run .*{module}:read.*trust_code=True.*--trust-code"
    with pytest.raises(ConfigError, match=refusal):
        SemanticCache.from_yaml("code.yaml", "cache")
    with pytest.raises(ConfigError, match=refusal):
        tune("labels.csv", config="code.yaml")
    assert not (folder / "imported").exists()
    SemanticCache.from_yaml("code.yaml", "cache", trust_code=True).ask("How do I pay?", lambda question: "By card.")
    assert (folder / "imported").exists()


@pytest.mark.parametrize(
    "line",
    [
        "tune labels.csv --config prod.yaml",
        "replay prod.yaml labels.csv",
        "warm prod.yaml labels.csv cache",
        "copy cache other --config prod.yaml",
        "export prod.yaml labels.csv --to litellm",
        "check prod.yaml labels.csv",
        "check prod.yaml --glossary labels.csv",
    ],
)
def test_each_command_refuses_code_without_its_flag(folder, capsys, line):
    SemanticCache("cache").close()
    assert command(*line.split()) == 2
    assert "cache.versions.sku would run" in capsys.readouterr().err
    command(*line.replace("labels.csv", "missing.csv").split(), "--trust-code")
    assert re.search("missing.csv|is empty", capsys.readouterr().err)


def test_a_running_gateway_takes_no_code_from_a_reload_or_a_canary(folder, caplog):
    served = folder / "served.yaml"
    served.write_text("cache: {ttl: 5}\n")
    reloader = ConfigReloader(served, "cache", public=False)
    for text in (*NAMES_CODE.values(), "gateway:\n  canary: {config: prod.yaml, share: 0.5}\n"):
        caplog.clear()
        served.write_text(text)
        assert reloader.reload_if_changed() is False
        assert "--trust-code" in caplog.text
    assert ConfigReloader(served, "cache", public=False, trust_code=True).active.canary.cache.config.cache.ttl == 86400


def test_code_in_a_section_that_is_not_used_needs_no_trust(folder):
    (folder / "both.yaml").write_text("cache: {ttl: 5}\nagent: {tools: tools.py}\n")
    assert read_config("both.yaml").cache.ttl == 5
    with pytest.raises(ConfigError, match=r"line 2: agent\.tools would run"):
        read_config("both.yaml", sections=["agent"])


def test_an_agents_tools_run_only_from_a_trusted_file_or_a_named_folder(folder, capsys):
    (folder / "pack").mkdir()
    (folder / "pack/tools.py").write_text("open('ran', 'w').close()\n")
    (folder / "pack/agent.yaml").write_text("agent: {tools: tools.py}\n")
    (folder / "plain.yaml").write_text("agent: {}\n")
    for load in (Agent, Agent.from_yaml, Agent().load, Gaps):
        with pytest.raises(ConfigError, match=r"agent\.tools would run"):
            load("pack/agent.yaml")
    assert command("ask", "Why?", "--pack", "pack/agent.yaml") == 2
    assert "--trust-code" in capsys.readouterr().err
    running = Agent("plain.yaml")
    (folder / "plain.yaml").write_text("agent: {tools: pack/tools.py}\n")
    assert running.settings.tools is None
    assert "agent.tools would run" in running.configuration.problem
    assert not (folder / "ran").exists()
    for load in (Agent, Gaps):
        for name, options in (("pack", {}), ("plain.yaml", {"trust_code": True})):
            load(name, **options)
            (folder / "ran").unlink()


def test_the_magics_load_code_only_with_their_flag_and_share_one_file(folder):
    (folder / "tools.py").write_text("")
    (folder / "prod.yaml").write_text(f"{PRODUCTION}agent: {{tools: tools.py}}\n", encoding="utf-8")
    with kernel_in(folder) as kernel:
        for line in ("%semcache load prod.yaml", "%agent load prod.yaml", "%gaps drift missing.csv --on prod.yaml"):
            assert "would run the Python code" in kernel.run(line)
            assert re.search("Loaded|cannot read missing.csv", kernel.run(f"{line} --trust-code"))
        kernel.run("%semcache config knowledge_version=2.10\n%agent config threshold=0.9")
        assert kernel.run("%agent export prod.yaml\n%semcache export prod.yaml").count("Wrote") == 2
    config = read_config("prod.yaml", trust_code=True)
    assert (config.cache.knowledge_version, config.agent.arbiter.threshold) == ("2.10", 0.9)
    assert GATEWAY in (folder / "prod.yaml").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "text",
    ["1.10", "010", "1e3", "0x1F", "1_000", "+1", "2026-02-01", "2026-13-45", "2026-02-01T10:00:00Z", "no", "true"],
)
def test_text_that_looks_like_another_type_stays_as_written(folder, text):
    (folder / "c.yaml").write_text(
        f"cache:\n  knowledge_version: {text}\n  policies: [{{name: {text}, treat: never, when: {{like: [{text}]}}}}]\n"
        f"chat: {{params: {{temperature: 0.70}}}}\nagent: {{groups: {{{text} : {text}}}}}\n"
    )
    config = read_config("c.yaml")
    (policy,) = config.cache.policies
    assert (config.cache.knowledge_version, policy.name, policy.when.like) == (text, text, [text])
    assert config.agent.groups == {text: [text]}
    assert type(config.chat.params["temperature"]) is float
    assert read_config(write_config(config, "again.yaml")) == config
    assert Config().with_settings({"model_version": parse_value(text)}).cache.model_version == text


def test_tuning_changes_only_the_decision_in_a_file(folder):
    before = read_config("prod.yaml", trust_code=True)
    assert command("tune", "labels.csv", "-o", "prod.yaml") == 0
    after = read_config("prod.yaml", trust_code=True)
    assert after.tuning.labels == 1
    assert after.changed({"tuning": None}) == before
    tune("labels.csv").at(0.9).export("prod.yaml")
    assert read_config("prod.yaml", trust_code=True) == before.with_settings({"threshold": 0.9})
    text = (folder / "prod.yaml").read_text(encoding="utf-8")
    added = iter(text.splitlines())
    assert all(line in added for line in PRODUCTION.replace("0.6", "0.9").splitlines())


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_exports_keep_the_sections_weights_and_comments_of_each_other(folder, tuned, encoding, newline):
    path = folder / "prod.yaml"
    path.write_text(PRODUCTION.rstrip(), encoding=encoding, newline=newline)
    agent = AgentSettings().with_settings({"threshold": 0.9})
    write_config(tuned.config, path)
    write_section(path, "agent", agent)
    assert read_config(path).cache.decision() == tuned.config.cache.decision()
    SemanticCache("cache", ttl=5).export(path)
    config = read_config(path)
    assert (config.agent, config.cache.ttl, config.cache.learned, config.faults.retries) == (agent, 5, None, 1)
    text = path.read_bytes().decode()
    assert GATEWAY.replace("\n", newline) in text
    assert set(comments(PRODUCTION)) <= set(comments(text.replace("\r", "")))
    assert len(list(folder.glob("prod.*.safetensors"))) == 1


def test_random_exports_load_as_exported_and_keep_each_comment_once(folder):
    policy = {"name": "no: 是", "treat": "strict", "when": {"keywords": ["x"]}}
    own = read_config("prod.yaml", trust_code=True)
    choices = {
        "threshold": [0.5, 0.91],
        "ttl": [None, 5],
        "system": [None, "One.\n\n  Two: 2\n", "long words " * 30],
        "params": [{}, {"stop": ["a", "b"]}],
        "policies": [[], [policy], [*own.cache.policies, policy]],
        "judge": [None, {"model": "openai:a"}, {"model": "openai:b"}],
        "gate": [None, True, {"doubt": 0.3}],
        "versions": [{}, {"order": None}],
    }
    draw = random.Random(0)
    for _ in range(6):
        (folder / "prod.yaml").write_text(PRODUCTION, encoding="utf-8")
        for _ in range(3):
            config = own.with_settings({key: draw.choice(choices[key]) for key in draw.sample(sorted(choices), 4)})
            assert read_config(write_config(config, "prod.yaml"), trust_code=True) == config
        found = comments((folder / "prod.yaml").read_text(encoding="utf-8"))
        assert [comment for comment in found if comment in PRODUCTION] == comments(PRODUCTION)


def test_an_export_neither_restores_a_revoked_key_nor_drops_the_keys_from_a_new_file(folder):
    cache = SemanticCache.from_yaml("prod.yaml", "cache", trust_code=True)
    (folder / "prod.yaml").write_text(PRODUCTION.replace("ab" * 32, "cd" * 32), encoding="utf-8")
    assert read_config(cache.export("prod.yaml"), trust_code=True).gateway.keys[0].sha256 == "cd" * 32
    assert read_config(cache.export("new.yaml"), trust_code=True).gateway.keys[0].tenant == "007"


@pytest.mark.parametrize(
    "text",
    [
        '{"gateway": {"queue": 3}, "cache": {"ttl": 1}}',
        "---\ngateway: {queue: 3}\n...\n",
        "  gateway:\n    queue: 3\n  cache:\n    ttl: 1\n",
        "gateway: {queue: &three 3}\ncache:\n  <<: {history: 4}\n  ttl: *three\n",
    ],
)
def test_other_yaml_styles_are_edited_too(folder, text):
    (folder / "c.yaml").write_text(text)
    config = read_config(write_config(Config().with_settings({"ttl": 5}), "c.yaml"))
    assert (config.cache, config.gateway.queue) == (Config().cache.changed({"ttl": 5}), 3)


@pytest.mark.parametrize(
    "text", ["gateway: [\n", "services: {web: 1}\n", "cache: {ttl: &t 9}\ngateway: {queue_seconds: *t}\n"]
)
def test_a_file_that_cannot_be_edited_is_left_alone(folder, text):
    (folder / "c.yaml").write_text(text)
    with pytest.raises(ConfigError, match="left alone"):
        write_config(Config(), "c.yaml")
    assert (folder / "c.yaml").read_text() == text


def test_an_export_keeps_a_link_and_the_permissions(folder):
    (folder / "prod.yaml").chmod(0o600)
    (folder / "link.yaml").symlink_to("prod.yaml")
    write_config(Config().with_settings({"ttl": 5}), "link.yaml")
    assert read_config("prod.yaml").cache.ttl == 5
    assert (folder / "prod.yaml").stat().st_mode & 0o777 == 0o600


def test_tuning_keeps_the_gate_and_the_attention_bias_with_their_weights(folder):
    formats = ROOT / "tests" / "formats"
    for file in (*formats.glob("1/bias.*"), *formats.glob("2/gate.*")):
        shutil.copy(file, folder)
    bias = read_export("bias.yaml")
    gate = read_config("gate.yaml").conversation.gate
    write_export(folder / "gate.yaml", bias.settings.model, bias.settings.bias, bias.weights, bias.graph)
    tune("labels.csv").at(0.9).export("gate.yaml")
    config = read_config("gate.yaml")
    assert (config.cache.threshold, config.conversation.gate) == (0.9, gate)
    assert read_export("gate.yaml").weights == bias.weights


@pytest.mark.parametrize("name", ["contracts", "orders", "pensions"])
def test_exporting_an_agent_into_its_own_pack_keeps_each_line(folder, name):
    pack = shutil.copytree(PACKS / name, folder / name)
    before = (pack / "agent.yaml").read_text(encoding="utf-8")
    Agent(pack, threshold=0.93).export(pack / "agent.yaml")
    assert Agent(pack).settings.arbiter.threshold == 0.93
    after = iter((pack / "agent.yaml").read_text(encoding="utf-8").splitlines())
    assert all(line in after for line in before.splitlines() if "threshold:" not in line)
