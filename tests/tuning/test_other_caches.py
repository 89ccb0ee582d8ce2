import pytest
from ruamel.yaml import YAML

from helpers import DATA, rows_of
from workbench import export_to
from workbench.errors import InputError

pytestmark = pytest.mark.usefixtures("here")
LOG = [row for row in rows_of("support_log.csv") if row["text"].isascii()]


def test_real_gptcache_decides_as_predicted():
    from gptcache import Cache
    from gptcache.adapter import api

    export = export_to("gptcache", LOG, max_wrong=0.2)
    peer = Cache()
    hits = 0
    wrong = 0
    api.init_similar_cache_from_config(str(export.file), peer)
    for row in LOG:
        if (group := api.get(row["text"], cache_obj=peer)) is None:
            api.put(row["text"], row["group"], cache_obj=peer)
        else:
            hits += 1
            wrong += group != row["group"]
    peer.data_manager.close()
    peer.data_manager.close = lambda: None  # It would write again at exit.
    assert hits > 100
    assert abs(hits - export.point.hits) + abs(wrong - export.point.wrong) <= 0.01 * len(LOG)
    assert f"{export.point.hits} hits are wrong" in " ".join(export.file.read_text().replace("#", "").split())


def test_each_product_gets_its_own_scale():
    lite, redis = (export_to(name, LOG, max_wrong=0.2) for name in ("litellm", "redisvl"))
    assert YAML().load(lite.file)["litellm_settings"]["cache_params"]["similarity_threshold"] == lite.point.threshold
    assert YAML().load(redis.file)["cache"]["distance_threshold"] == pytest.approx(1 - redis.point.threshold)
    assert lite.lookalikes[0] > 0


def test_it_refuses_when_similarity_alone_is_not_safe(here):
    with pytest.raises(InputError, match="no threshold is shown"):
        export_to("redisvl", DATA / "question_pairs.csv")
    assert not list(here.iterdir())
