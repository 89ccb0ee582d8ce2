"""A count has to count the thing that the question asks about."""

import pytest

from workbench.agent.tools.counting import miscount


@pytest.mark.parametrize(
    ("question", "text", "counted"),
    [
        ("How many samples are there?", "There are [thirteen] different measurements taken.", "different measurements"),
        ("How many wine samples are there?", "It has [three] types of wine.", "types"),
        ("How many samples are there?", "- Number of Attributes: [13] numeric", "number attributes"),
        ("What is the number of rooms?", "The hotel has [12] floors of rooms.", "floors"),
        ("How many students are there?", "It employs [40 teachers] for its students.", "teachers"),
        ("How many days does it take?", "It takes [3 weeks].", "weeks"),
        ("数据集有多少个样本？", "数据集有[13个]特征。", "特征"),
        ("学校有多少名学生？", "学校的教师共有[40名]。", "教师"),
        ("How many samples are there?", "- Number of Instances: [178]", None),
        ("How many features are there?", "- Number of Attributes: [13] numeric, predictive attributes", None),
        ("How many people work there?", "It has [340] full-time employees.", None),
        ("How many tackles did he make?", "He led in tackles ([118]) and forced two fumbles.", None),
        ("How many rooms are there?", "There are [20] to 30 large, bright rooms.", None),
        ("How long does it take?", "It takes [3 weeks].", None),
        ("数据集有多少个样本？", "数据集的样本数量为[178个]。", None),
        ("How many players were selected for the Pro Bowl?", "It boasted [four] Pro Bowl selections.", None),
        ("How many Panthers defense players were selected for the Pro Bowl?", "[four] Pro Bowl selections.", None),
        ("How many samples were measured?", "There are [thirteen] different measurements.", "different measurements"),
        ("How many wine samples were measured?", "There are [13] wine measurements.", "wine measurements"),
        ("How many metric tons are stored?", "It stores [90 metric tonnes] of carbon.", None),
        ("How many theaters are there?", "It has [three] theatres.", None),
        ("How many harbours are there?", "It has [three] harbors.", None),
        ("How many tons are there?", "It has [three] tones.", "tones"),
        ("公司有多少人？", "公司有[340名]员工。", None),
    ],
)
def test_the_words_around_a_number_say_what_it_counts(question, text, counted):
    start = text.index("[")
    end = text.index("]") - 1
    assert miscount(question, text.replace("[", "").replace("]", ""), start, end) == counted
