"""The magics `%attention COMMAND` and `%%attention`."""

import argparse
from functools import cache
from typing import TYPE_CHECKING

from workbench.errors import InputError
from workbench.notebook import display
from workbench.notebook.magics.arguments import MagicParser, check_variable_name, parse_settings
from workbench.notebook.session import Session, current_session, live_lab

if TYPE_CHECKING:
    from workbench.attention.bias import Bias
    from workbench.attention.lab import AttentionLab

_FIXED_BIASES = ("edge", "hop_decay", "span")
_EXAMPLES_HELP = "a file or variable with question and answer, and with triples unless a graph is set"
_LISTED_HEADS = 10


@cache
def _question_parser(command: str) -> MagicParser:
    parser = MagicParser(f"%attention {command}", description="Options come first, and the rest is the question.")
    parser.add_argument("-o", "--output", metavar="VAR", help="put the answer, or the widget, in a variable")
    if command == "ask":
        parser.add_argument("--plain", action="store_true", help="answer without the bias")
        parser.set_defaults(handler=_ask)
    else:
        parser.add_argument("--answer", help="show the probability of this answer (default: the answer with the bias)")
        parser.set_defaults(handler=_map)
    return parser


@cache
def _command_parser() -> MagicParser:
    description = "Guide a model's attention with a graph of facts. Give data as a file or as the name of a variable."
    parser = MagicParser("%attention", description=description)
    add = parser.add_command(_model, "model", "Choose the model, or show the current one.")
    add("name", nargs="?", help="a Hugging Face model, a folder or a variable (default: SmolLM2-135M-Instruct)")

    add = parser.add_command(_graph, "graph", "Choose the graph that questions are about, or show the current one.")
    add("triples", nargs="?", help="a file or variable of facts, each with a subject, a relation and an object")

    add = parser.add_command(_bias, "bias", "Choose a bias that needs no training, or change the current one.")
    add(
        "settings",
        nargs="*",
        metavar="KIND or NAME=VALUE",
        help=f"a kind ({', '.join(_FIXED_BIASES)}, learned or none), and settings such as strength=4 layers=[20,21]",
    )

    add = parser.add_command(_fit, "fit", "Train a bias on examples.")
    add("examples", help=_EXAMPLES_HELP)
    add("--seed", type=int, default=0, help="the random seed (default 0)")
    add("--epochs", type=int, help="the number of passes over the examples (default: chosen from their number)")

    add = parser.add_command(_heads, "heads", "List the attention heads in which the current bias helps most.")
    add("examples", help=_EXAMPLES_HELP)
    add("--keep", type=int, metavar="N", help="keep the bias on only in the best N heads")

    add = parser.add_command(_compare, "compare", "Train a bias, and compare its accuracy with that of the controls.")
    add("train", help=_EXAMPLES_HELP)
    add("test", nargs="?", help="the test examples (default: 30%% of the training examples are held out)")
    add("--also", action="append", default=[], choices=_FIXED_BIASES, help="also test this bias; may be repeated")
    add("--seed", type=int, default=0, help="the random seed (default 0)")
    add("-o", "--output", metavar="VAR", help="put the comparison in a variable")

    parser.add_command(_ask, "ask", "Answer a question from the graph: %%attention ask QUESTION.")
    parser.add_command(_map, "map", "Show where the model looks, with and without the bias: %%attention map QUESTION.")

    add = parser.add_command(_export, "export", "Write the bias and the graph to files.")
    add("file", nargs="?", default="bias.yaml", help="the file to write (default: bias.yaml)")

    add = parser.add_command(_load, "load", "Use the model, bias and graph of an export.")
    add("file", nargs="?", default="bias.yaml", help="the file to read (default: bias.yaml)")
    return parser


def run(line: str, cell: str | None) -> None:
    """Run the command in `line`. For `ask` and `map`, a cell is the text that the model reads."""
    command, _, rest = line.strip().partition(" ")
    if command in ("ask", "map"):
        options, question = _question_parser(command).parse_question(rest)
        options.question = question
        options.text = (cell or "").strip() or None
    elif cell is not None:
        raise InputError("%%attention takes `ask QUESTION` or `map QUESTION`, and the text to read as its cell")
    else:
        options = _command_parser().parse_line(line if command else "--help")
    output = getattr(options, "output", None)
    check_variable_name(output)
    session = current_session()
    session.assign(output, options.handler(options, session))


def _show_note(text: str) -> None:
    display.show(display.note(text))


def _describe(value: object) -> str:
    """Return the `repr` of a lab, graph or bias without its angle brackets."""
    return repr(value).strip("<>")


def _lab_with_graph(session: Session) -> "AttentionLab":
    if session.lab is None or session.lab.graph is None:
        raise InputError("there is no graph yet: give one with %attention graph TRIPLES")
    return session.lab


def _current_bias(session: Session) -> "Bias":
    if session.lab is None or session.lab.bias is None:
        raise InputError("there is no bias yet: use %attention fit EXAMPLES, or %attention bias hop_decay")
    return session.lab.bias


def _model(options: argparse.Namespace, session: Session) -> None:
    from workbench.attention.lab import AttentionLab

    if model := session.resolve(options.name):
        lab = model if isinstance(model, AttentionLab) else AttentionLab(model)
        if session.lab and not lab.graph:
            lab.graph = session.lab.graph
        session.lab = lab
    _show_note(_describe(live_lab()))


def _graph(options: argparse.Namespace, session: Session) -> None:
    from workbench.graph import RelationGraph

    if options.triples:
        graph = RelationGraph.of(session.resolve(options.triples))
        live_lab().graph = graph
    _show_note(_describe(_lab_with_graph(session).graph))


def _bias(options: argparse.Namespace, session: Session) -> None:
    from workbench.attention.bias import Bias

    words = list(options.settings)
    kind = words.pop(0) if words and "=" not in words[0] else None
    settings = parse_settings(words)
    if session.lab and session.lab.bias and session.lab.bias.weights:
        session.learned_bias = session.lab.bias
    if kind == "none":
        live_lab().bias = None
        _show_note("No bias is in use.")
        return
    if kind == "learned" and session.learned_bias:
        bias = session.learned_bias.changed(**settings)
    elif kind:
        bias = Bias(kind, **settings)
    else:
        bias = _current_bias(session).changed(**settings)
    lab = live_lab()
    # This raises for a layer or head that the model lacks, so it comes before the bias is set.
    active_heads = int(bias.gains(*lab.runner.shape).count_nonzero())
    lab.bias = bias
    _show_note(f"{_describe(bias)}, in {display.counted(active_heads, 'head')}.")


def _fit(options: argparse.Namespace, session: Session) -> None:
    lab = live_lab()
    lab.bias = lab.fit(session.resolve(options.examples), graph=lab.graph, seed=options.seed, epochs=options.epochs)
    _show_note("The bias is trained and in use. Try it with %attention ask QUESTION or %attention map QUESTION.")


def _heads(options: argparse.Namespace, session: Session) -> None:
    bias = _current_bias(session)
    lab = live_lab()
    if options.keep is not None and options.keep < 1:
        raise InputError("--keep should be at least 1")
    ranked = lab.rank_heads(session.resolve(options.examples), bias, graph=lab.graph)
    notes = [
        "The higher the number, the more the bias in that head helps the right answer. "
        "It is the gradient of the answer's log-probability."
    ]
    if options.keep:
        best_heads = [(layer, head) for layer, head, _ in ranked[: options.keep]]
        lab.bias = bias.changed(layers=None, off=[], heads=best_heads)
        notes.append(f"The bias is now on only in the best {options.keep}.")
    lines = [(f"layer {layer}, head {head}", f"{gradient:+.3f}") for layer, head, gradient in ranked[:_LISTED_HEADS]]
    display.show(display.rows(lines, notes))


def _compare(options: argparse.Namespace, session: Session) -> object:
    from workbench.attention.bias import Bias
    from workbench.notebook.widgets.comparison_chart import ComparisonChart

    lab = live_lab()
    fixed_biases = {f"{kind.replace('_', ' ')} bias": Bias(kind) for kind in options.also}
    train = session.resolve(options.train)
    test = session.resolve(options.test)
    comparison = lab.compare(train, test, graph=lab.graph, biases=fixed_biases, seed=options.seed)
    lab.bias = comparison.bias
    notes = [
        "The percentages are the shares of test questions that were answered exactly right.",
        f"The learned bias is now in use. The results are saved in {comparison.folder}.",
    ]
    display.show(display.rows(comparison.summary(), notes))
    display.show_widget(ComparisonChart(comparison))
    return comparison


def _ask(options: argparse.Namespace, session: Session) -> object:
    lab = _lab_with_graph(session)
    bias = None if options.plain else lab.bias
    answer = lab.answer(options.question, lab.graph, bias=bias, text=options.text)
    bias_name = _describe(bias).lower() if bias else "no bias"
    notes = [f"The model gives this answer a probability of {answer.probability:.0%} · {bias_name}"]
    if missing := answer.unlinked.triples:
        notes.append(f"{len(missing)} of the graph's facts are not in the text, such as {' · '.join(missing[0])}.")
    display.show(display.rows([(answer.text,)], notes))
    return answer


def _map(options: argparse.Namespace, session: Session) -> object:
    from workbench.notebook.widgets.attention_map import AttentionView

    lab = _lab_with_graph(session)
    shown_bias = _current_bias(session)
    attention_map = lab.look(options.question, lab.graph, bias=shown_bias, text=options.text, answer=options.answer)

    def update_lab(new_bias: "Bias") -> str | None:
        """Change the lab's bias too, unless the lab has been given another one since this map was drawn."""
        nonlocal shown_bias
        if session.lab is not lab or lab.bias is not shown_bias:
            return "This map shows an earlier bias, so the current one is unchanged. Run the cell again to adjust it."
        lab.bias = new_bias
        shown_bias = new_bias
        return None

    view = AttentionView(attention_map, update_lab)
    display.show_widget(view)
    return view


def _export(options: argparse.Namespace, session: Session) -> None:
    bias = _current_bias(session)
    lab = live_lab()
    path = lab.export(bias, options.file, graph=lab.graph)
    written = f"{path} and the files beside it" if bias.weights or lab.graph else str(path)
    if lab.graph:
        _show_note(f"Wrote {written}. To use it as a chat model: %%semcache --model {path}")
    else:
        _show_note(f"Wrote {written}. To use it as a chat model, set a graph with %attention graph and export again.")


def _load(options: argparse.Namespace, session: Session) -> None:
    from workbench.attention.lab import AttentionLab

    session.lab = AttentionLab.from_yaml(options.file)
    _show_note(f"Loaded {options.file}: {_describe(session.lab.bias).lower()}, on {session.lab.name}.")
