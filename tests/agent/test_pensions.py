import shutil
from datetime import date

from helpers import PACKS
from workbench import Agent

PACK = PACKS / "pensions"


def test_an_ambiguous_date_of_birth_goes_to_review(here):
    (here / "sources").mkdir()
    shutil.copy(PACK / "samples" / "scheme-rules.md", here / "sources")
    centenarian = f"25/04/{(date.today().year - 101) % 100:02}"
    births = ["25/04/58", centenarian, "04/05/1958", "2058-04-25", "25/04/1958"]
    rows = [f"M-{number},{born},31" for number, born in enumerate(births, 1001)]
    (here / "sources" / "members.csv").write_text("\n".join(["member,born,contribution_years", *rows]))
    with Agent(PACK, here / "sources") as agent:
        *unclear, clear = (agent.ask(f"Is M-{number} eligible for a pension?") for number in range(1001, 1006))
    assert [(verdict.status, verdict.answer) for verdict in unclear] == [("manual_review", None)] * 4
    assert clear.answer.startswith("Yes")
