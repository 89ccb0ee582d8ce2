import pytest
import torch

from helpers import DATA
from workbench import RelationGraph

GRAPH = RelationGraph(DATA / "company_graph.csv")
QUESTION = "Who is the mayor of the home city of Nora Kestrel's employer?"


def test_the_map_shows_the_attention_that_the_model_has(small, learned):
    import transformers

    looked = small.look(QUESTION, GRAPH, bias=learned)
    eager = transformers.AutoModelForCausalLM.from_pretrained(
        small.name, attn_implementation="eager", dtype=torch.float32
    )
    stock = eager(torch.tensor([looked.prompt.ids]), output_attentions=True).attentions
    torch.testing.assert_close(
        looked.weights(20, 7, after=False),
        stock[20][0, 7].detach(),
        atol=2e-2 if torch.cuda.is_available() else 1e-4,
        rtol=0,
    )
    assert (looked.answer, looked.after.probability > 0.5 > looked.before.probability) == ("Tariq Garnett", True)
    hops = looked.hop_attention(*divmod(int(looked.overview().argmax()), 9))
    assert max(hops, key=hops.get) == ("Porto", "mayor", "Tariq Garnett")
    looked.change(strength=0)
    assert looked.after.probability == pytest.approx(looked.before.probability, rel=1e-3)
