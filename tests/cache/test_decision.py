import pytest

from helpers import ROOT, rows_of
from workbench import SemanticCache


def decide(cache, stored, asked):
    cache.clear()
    cache.put(stored, "answer")
    return cache.get(asked)


def test_no_sample_lookalike_hits_and_many_rewordings_do(cache):
    hits = [(row, decide(cache, row["a"], row["b"]).hit) for row in rows_of("question_pairs.csv")]
    assert [row for row, hit in hits if hit and row["same"] == "false"] == []
    assert sum(hit for _, hit in hits) >= 45


@pytest.mark.parametrize(
    ("stored", "asked", "stage"),
    [
        ("How do I reset my password?", "how can I reset my password, please", "checks"),
        ("Who painted the Mona Lisa?", "Who is the painter of the Mona Lisa?", "meaning"),
        ("Did Ada hire Bo?", "Was Bo hired by Ada?", "meaning"),
        ("什么是区块链", "區塊鏈是什麼？", "meaning"),
        ("怎么修改手机号", "如何修改手机号码", "meaning"),
    ],
)
def test_rewordings_hit_at_the_cheapest_stage_that_can_tell(cache, stored, asked, stage):
    found = decide(cache, stored, asked)
    assert found.hit, found
    assert found.reviews[-1].steps[-1].stage == stage


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("I want to cancel my order", "I want to cancel my subscription"),
        ("How is asthma diagnosed?", "What is the treatment for asthma?"),
        ("How do I freeze fish?", "How do I cook fish?"),
        ("东北部有哪些城市", "北部有哪些城市"),
        ("手机多少钱", "手机电池多少钱"),
        ("手机多少钱", "手机壳多少钱"),
        ("怎么去北京", "怎么来北京"),
        ("我和朋友的照片", "我的朋友的照片"),
        ("甲肝会传染吗", "乙肝会传染吗"),
        ("Как купить билет?", "Как вернуть билет?"),
        ("Comment acheter un billet ?", "Comment vendre un billet ?"),
    ],
)
def test_differences_that_no_list_knows_still_miss(cache, stored, asked):
    assert not decide(cache, stored, asked).hit


def test_a_lookalike_does_not_hide_the_right_entry(cache):
    cache.put_many([("What is the price of plan 2?", "two"), ("How much does plan 1 cost?", "one")])
    found = cache.get("What is the price of plan 1?")
    assert found.answer == "one"


def test_a_loose_match_has_to_stand_out(cache):
    cache.put("Can I get a refund?", "Yes.")
    assert cache.explain("Is it possible to get my money back?").hit
    cache.put("How do I get my deposit back?", "Ask.")
    assert "none stands out" in cache.get("Is it possible to get my money back?").reason


def test_policies_tighten_loosen_and_forbid(cache, tmp_path):
    governed = SemanticCache.from_yaml(ROOT / "extensions/policies/semcache.yaml", tmp_path / "governed")
    medical = "What are the symptoms of diabetes?", "What are the signs of diabetes?"
    creative = "Write a poem about the sea", "Write a short poem about the ocean"
    assert [decide(c, *pair).hit for pair in (medical, creative) for c in (cache, governed)] == [
        True,
        False,
        False,
        True,
    ]
    assert not decide(governed, "Write a poem about 2 cats", "Write a poem about 3 cats").hit

    secret = "My password is hunter2, is it strong?"
    assert not governed.put(secret, "No.")
    result = governed.ask(secret, lambda question: "No.")
    assert (result.answer, result.stored) == ("No.", False)
    assert "credentials" in result.reason
    governed.close()
    assert not any(b"hunter2" in file.read_bytes() for file in governed.folder.iterdir())


def test_a_new_never_policy_covers_entries_already_stored(cache):
    cache.put("Where is my parcel?", "In Leeds.")
    cache.configure(policies=[{"name": "live", "treat": "never", "when": {"like": ["Where is my package?"]}}])
    assert not cache.get("Where is my parcel?").hit
    assert cache.put("What is the capital of Peru?", "Lima.")


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("How do I pay with a gift card?", "How do I pay for a gift card?"),
        ("Are flights to Paris cheap?", "Are flights in Paris cheap?"),
        ("Can I be fired if I am ill?", "Can I be fired because I am ill?"),
        ("How do I make buttermilk?", "How do I use buttermilk?"),
        ("What is a moon made of?", "What is the moon made of?"),
        ("How do I install a window?", "How do I install windows?"),
        ("Why is my dog boring?", "Why is my dog bored?"),
        ("Is my blood pressure high?", "Is my blood pressure higher?"),
        ("Can I see who blocked me?", "Can I see who I blocked?"),
        ("Why does it not always work?", "Why does it always not work?"),
        ("Should I resign my contract?", "Should I re-sign my contract?"),
        ("How do I cancel my plan?", "What happens if I cancel my plan?"),
        ("How do I move my account?", "How do I transfer from my account?"),
        ("What rhymes with big?", "What rhymes with large?"),
        ("Is it correct to say I have a apple", "Is it correct to say I have an apple"),
        ("Translate good morning into French", "Translate good morning please into French"),
        ("Tell me about Turkey", "Tell me about turkey"),
        ("What is IT?", "What is it?"),
        ("What is the dose for a child?", "What is the dose for a baby?"),
        ("孕妇可以吃布洛芬吗", "产妇可以吃布洛芬吗"),
        ("我能退款吗", "我要退款吗"),
        ("为什么我八点就困", "为什么我八点才困"),
        ("怎么还贷款", "怎么贷款"),
        ("请是什么意思？", "吗是什么意思？"),
    ],
)
def test_a_small_edit_that_changes_the_question_misses(cache, stored, asked):
    assert not decide(cache, stored, asked).hit
    assert not decide(cache, asked, stored).hit


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("What was the profit in 2025?", "What was the revenue in 2025?"),
        ("What was the profit in 2025?", "How much revenue was there in 2025?"),
        ("What is the price of the premium plan?", "What is the cost of the premium plan?"),
        ("Price by region", "Cost by region"),
        ("How do I calculate the profit?", "How can I compute revenue?"),
        ("Count the visits per page", "Count the visitors per page"),
        ("Is 2,000 thousand dollars enough?", "Is 2,000 dollars enough?"),
        ("礼品卡怎么用", "礼品卡怎么样"),
        ("怎么用微信", "微信怎么样"),
        ("优惠券怎么得", "优惠券怎么样"),
        ("怎么备份数据库？", "怎么用备份的数据库？"),
        ("平台上找不到买家", "平台上买家找不到我"),
        ("客服联系不上", "客服联系不上我"),
        ("快递员找不到", "找不到快递员"),
        ("为什么收不到客户消息", "为什么客户收不到消息"),
        ("在哪里查订单", "在哪里查订单号"),
        ("怎么算成本", "怎么算成本价"),
    ],
)
def test_a_related_noun_or_another_role_misses(cache, stored, asked):
    assert not decide(cache, stored, asked).hit
    assert not decide(cache, asked, stored).hit


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("How much does the Pro plan cost?", "What's the price of the Pro plan?"),
        ("Do I need a lawyer for small claims court?", "Do I need an attorney for small claims court?"),
        ("How do I change the colour of a chart?", "How do I change the color of a chart?"),
        ("How do I exit vim?", "How do I quit vim?"),
        ("礼品卡怎么用", "如何用礼品卡"),
        ("Python怎么读取文件", "如何用Python读取文件"),
    ],
)
def test_synonyms_and_reworded_verbs_still_hit(cache, stored, asked):
    assert decide(cache, stored, asked).hit
