"""Which cell a question names. These tests need no model."""

import pytest

from workbench.agent.tools.table_matching import CellMatcher
from workbench.agent.tools.table_terms import TableQuestion
from workbench.retrieval.grids import cells_of, make_grid

TICKETS = """Ticket | Weekday | Weekend
Adult | 15 euros | 18 euros
Child (under 12) | 6 euros | 8 euros
Student / Senior | 9 euros | -
Family | 30 euros | 36 euros
Large family | 40 euros | 48 euros"""
STAFF = """id | name | manager | phone | city
1 | Ann Lee | Bo Park | 555-0101 | Leuven
2 | Cy Diaz | Ann Lee | 555-0102 | Porto"""
PRODUCTS = """Feature | Basic | Pro | Plan A
Price | $5 | $12 | $20
Late fee | $1 | $2 | $3
Weight | 1.2 kg | 2 kg | 3 kg
Release date | 2020-04-01 | 2021-05-02 | 2022-06-03
Single sign-on | No | Yes | Yes"""
DISTANCES = """From | London | Paris
London | 0 km | 344 km
Paris | 350 km | 0 km"""
MONTHS = """Team | April | May
IT | 4 | 5
C++ | 6 | 7
C | 8 | 9"""
STACKED = """Ticket | Day | Week
Adult | 1 | 2
 | Bus | Boat
North | 5 | 6"""
CHINESE = """票种 | 平日价格 | 周末价格
成人票 | 60元 | 80元
学生票 | 30元 | 40元
大学生票 | 45元 | 50元"""
PAIRS = """Capacity | 1.7 litres
Weight | 1.2 kg"""


def answer(table, question):
    rows = [[cell.strip() for cell in line.split("|")] for line in table.splitlines()]
    matches = CellMatcher(TableQuestion(question), make_grid(cells_of(rows)), "City museum").best()
    values = {match.value for match in matches if not match.unexplained}
    return values.pop() if len(values) == 1 else None


@pytest.mark.parametrize(
    ("table", "question", "value"),
    [
        (TICKETS, "How much do children pay at weekends?", "8 euros"),
        (TICKETS, "What's the museum's weekday price for a child under 12?", "6 euros"),
        (TICKETS, "What does a senior ticket cost on a weekday?", "9 euros"),
        (TICKETS, "What does a senior pay at the weekend?", ""),
        (TICKETS, "Weekend price for a family", "36 euros"),
        (TICKETS, "Weekend price for a large family", "48 euros"),
        (STAFF, "What is Ann Lee's phone number?", "555-0101"),
        (STAFF, "Which phone does Cy Diaz use?", "555-0102"),
        (STAFF, "Who manages Ann Lee?", "Bo Park"),
        (STAFF, "What is the name for id 2?", "Cy Diaz"),
        (PRODUCTS, "How much does the Pro plan cost?", "$12"),
        (PRODUCTS, "How much is the late fee on plan a?", "$3"),
        (PRODUCTS, "How much does Basic weigh?", "1.2 kg"),
        (PRODUCTS, "When was Pro released?", "2021-05-02"),
        (PRODUCTS, "Does Basic include single sign-on?", "No"),
        (MONTHS, "What is the figure for IT in May?", "5"),
        (MONTHS, "May I know what it is for C in April?", "8"),
        (MONTHS, "What is the figure for C++ in April?", "6"),
        (STACKED, "What is the Day value for Adult?", "1"),
        (CHINESE, "学生周末多少钱？", "40元"),
        (CHINESE, "大學生票的平日價格是多少？", "45元"),
        (PAIRS, "What is the capacity?", "1.7 litres"),
    ],
)
def test_a_question_names_one_cell(table, question, value):
    assert answer(table, question) == value


@pytest.mark.parametrize(
    ("table", "question"),
    [
        (TICKETS, "How much does a child pay?"),
        (TICKETS, "How much does a teacher pay on a weekday?"),
        (TICKETS, "How much does a child over 12 pay on a weekday?"),
        (TICKETS, "How much do two adults pay on a weekday?"),
        (TICKETS, "How much do an adult and a child pay on a weekday?"),
        (TICKETS, "How much is a return ticket for an adult on a weekday?"),
        (TICKETS, "What is the child discount on a weekday?"),
        (TICKETS, "What did an adult pay on a weekday in 2019?"),
        (TICKETS, "What does an adult pay on a weekday at the zoo?"),
        (TICKETS, "What does an adult pay when it is not a weekday?"),
        (TICKETS, "What does a small family pay on a weekday?"),
        (TICKETS, "How many adults come on a weekday?"),
        (TICKETS, "When can an adult come on a weekday?"),
        (TICKETS, "Where does an adult pay on a weekday?"),
        (TICKETS, "Why does an adult pay on a weekday?"),
        (TICKETS, "How does an adult pay on a weekday?"),
        (TICKETS, "Does an adult pay on a weekday?"),
        (TICKETS, "Which ticket does an adult need on a weekday?"),
        (TICKETS, "What can an adult buy on a weekday?"),
        (STAFF, "What is Bo Park's phone number?"),
        (STAFF, "What is the phone number of Cy Diaz's manager?"),
        (STAFF, "What is Ann's phone number?"),
        (STAFF, "What is Ann Lee's home phone?"),
        (STAFF, "Who does Ann Lee manage?"),
        (STAFF, "Who is managed by Ann Lee?"),
        (STAFF, "Who is Ann Lee the manager of?"),
        (PRODUCTS, "What is the fee for Pro?"),
        (PRODUCTS, "What is the price of Plan B?"),
        (PRODUCTS, "What is the price of Pro Max?"),
        (PRODUCTS, "How much does single sign-on cost on Pro?"),
        (DISTANCES, "What is it from London to Paris?"),
        (MONTHS, "What is it in April?"),
        (MONTHS, "What is the price for C in April?"),
        (MONTHS, "What is the figure for C# in April?"),
        (STACKED, "What is the Day value for North?"),
        (CHINESE, "小学生周末多少钱？"),
        (CHINESE, "非学生周末多少钱？"),
        (CHINESE, "学生周末退票多少钱？"),
        (CHINESE, "学生票多少钱？"),
        (PAIRS, "What is the capacity of the toaster?"),
    ],
)
def test_a_question_that_asks_for_anything_else_names_no_cell(table, question):
    assert answer(table, question) is None
