"""`%attention COMMAND`."""

import argparse
from functools import cache
from typing import TYPE_CHECKING

from IPython.display import display

from workbench.errors import InputError
from workbench.notebook import display as displays
from workbench.notebook.magics.arguments import Parser, assignments, check_name
from workbench.notebook.session import Session, live_lab, session

if TYPE_CHECKING:
    from workbench.attention.bias import Bias
    from workbench.attention.lab import AttentionLab

_FIXED = ("edge", "hop_decay", "span")


@cache
def _asking(command: str) -> Parser:
    parser = Parser(f"%attention {command}", description="Options come first, and the rest is the question as it is.")
    parser.add_argument("-o", "--output", metavar="VAR", help="put the answer, or the widget, in a variable")
    if command == "ask":
        parser.add_argument("--plain", action="store_true", help="without the bias")
    else:
        parser.add_argument("--answer", help="the answer whose probability is shown; by default the biased one")
    return parser


@cache
def _commands() -> Parser:
    parser = Parser("%attention", description="The attention lab. Data is a file, or the name of a variable.")
    parser.command(_model, "model", "Choose the model (default SmolLM2-135M-Instruct).")("name", nargs="?")
    parser.command(_graph, "graph", "Choose the graph that questions are asked about.")("triples", nargs="?")
    add = parser.command(_bias, "bias", "Choose a fixed bias, or change the present one.")
    add(
        "settings",
        nargs="*",
        metavar="KIND or NAME=VALUE",
        help=f"{', '.join(_FIXED)}, learned or none; strength=4, layers=[20,21]",
    )
    add = parser.command(_fit, "fit", "Learn a bias from examples.")
    add("examples", help="with question, answer, and triples unless there is a graph")
    add("--seed", type=int, default=0)
    add("--epochs", type=int, help="passes over the examples; by default as many as their number needs")
    add = parser.command(_heads, "heads", "Rank the heads for the present bias.")
    add("examples")
    add("--keep", type=int, metavar="N", help="leave the bias on in the best N only")
    add = parser.command(_compare, "compare", "Fit, and run the learned bias against every control.")
    add("train")
    add("test", nargs="?", help="by default 30%% of the first is held out")
    add("--also", action="append", default=[], choices=_FIXED, help="a fixed bias to run too; may be repeated")
    add("--seed", type=int, default=0)
    add("-o", "--output", metavar="VAR", help="put the comparison in a variable")
    parser.command(_ask, "ask", "QUESTION: answer it from the graph.")
    parser.command(_map, "map", "QUESTION: open the attention map.")
    parser.command(_export, "export", "Write the bias and the graph.")("file", nargs="?", default="bias.yaml")
    parser.command(_load, "load", "Use an export's model, bias and graph.")("file", nargs="?", default="bias.yaml")
    return parser


def run(line: str, cell: str | None) -> None:
    word, _, rest = line.strip().partition(" ")
    if word in ("ask", "map"):
        options, question = _asking(word).read_question(rest)
        vars(options).update(
            question=question, text=(cell or "").strip() or None, handler=_ask if word == "ask" else _map
        )
    elif cell is not None:
        raise InputError("%%attention takes `ask QUESTION` or `map QUESTION`, and the prose to read as its cell")
    else:
        options = _commands().read(line if word else "--help")
    check_name(output := getattr(options, "output", None))
    result = options.handler(options, live := session())
    if output:
        live.shell.user_ns[output] = result


def _say(text: str) -> None:
    displays.show(displays.note(text))


def _with_graph() -> "AttentionLab":
    if (live := session()).lab is None or live.lab.graph is None:
        raise InputError("there is no graph yet: give one with %attention graph TRIPLES")
    return live.lab


def _present_bias() -> "Bias":
    if (live := session()).lab is None or live.lab.bias is None:
        raise InputError("there is no bias yet: use %attention fit EXAMPLES, or %attention bias hop_decay")
    return live.lab.bias


def _model(options: argparse.Namespace, live: Session) -> None:
    from workbench.attention.lab import AttentionLab

    if name := live.named(options.name):
        before, live.lab = live.lab, name if isinstance(name, AttentionLab) else AttentionLab(name)
        live.lab.graph = live.lab.graph or (before.graph if before else None)
    _say(repr(live_lab()).strip("<>"))


def _graph(options: argparse.Namespace, live: Session) -> None:
    from workbench.graph import RelationGraph

    if options.triples:
        graph = RelationGraph.of(live.named(options.triples))
        live_lab().graph = graph
    _say(repr(_with_graph().graph).strip("<>"))


def _bias(options: argparse.Namespace, live: Session) -> None:
    from workbench.attention.bias import Bias

    kind = options.settings[0] if options.settings and "=" not in options.settings[0] else None
    settings = assignments(options.settings[bool(kind) :])
    if live.lab and live.lab.bias and live.lab.bias.weights:
        live.learned = live.lab.bias
    if kind == "none":
        live_lab().bias = None
        return _say("No bias is in use.")
    if kind == "learned" and live.learned:
        bias = live.learned.changed(**settings)
    else:
        bias = Bias(kind, **settings) if kind else _present_bias().changed(**settings)
    bias.gains(*live_lab().runner.shape)
    live_lab().bias = bias
    return _say(f"{repr(bias).strip('<>')}, in {int(bias.gains(*live_lab().runner.shape).count_nonzero())} heads.")


def _fit(options: argparse.Namespace, live: Session) -> None:
    lab = live_lab()
    lab.bias = lab.fit(live.named(options.examples), graph=lab.graph, seed=options.seed, epochs=options.epochs)
    _say("Fitted. The learned bias is now the present one.")


def _heads(options: argparse.Namespace, live: Session) -> None:
    bias, lab = _present_bias(), live_lab()
    if options.keep is not None and options.keep < 1:
        raise InputError("--keep should be at least 1")
    ranked = lab.rank_heads(live.named(options.examples), bias, graph=lab.graph)
    if options.keep:
        lab.bias = bias.changed(layers=None, off=[], heads=[one[:2] for one in ranked[: options.keep]])
    lines = [(f"layer {layer}, head {head}", f"{gradient:+.3f}") for layer, head, gradient in ranked[:10]]
    kept = [f"The bias is now on in the best {options.keep}."] * bool(options.keep)
    displays.show(
        displays.rows(lines, ["The gradient of the answer's log-probability, as the bias is turned on.", *kept])
    )


def _compare(options: argparse.Namespace, live: Session) -> object:
    from workbench.attention.bias import Bias
    from workbench.notebook.widgets.attention_map import Figure

    lab, fixed = live_lab(), {f"{kind.replace('_', ' ')} bias": Bias(kind) for kind in options.also}
    data = (live.named(name) for name in (options.train, options.test))
    found = lab.compare(*data, graph=lab.graph, biases=fixed, seed=options.seed)
    lab.bias = found.bias
    displays.show(
        displays.rows(found.summary(), [f"The learned bias is now the present one. Saved in {found.folder}."])
    )
    display(Figure(found))
    return found


def _ask(options: argparse.Namespace, _: Session) -> object:
    lab = _with_graph()
    bias = None if options.plain else lab.bias
    answer = lab.answer(options.question, lab.graph, bias=bias, text=options.text)
    notes = [f"probability {answer.probability:.0%} · {repr(bias).strip('<>').lower() if bias else 'no bias'}"]
    if missing := answer.unlinked.triples:
        notes.append(f"{len(missing)} of the graph's facts are not in the text, such as {' · '.join(missing[0])}.")
    displays.show(displays.rows([(answer.text,)], notes))
    return answer


def _map(options: argparse.Namespace, live: Session) -> object:
    from workbench.notebook.widgets.attention_map import AttentionView

    lab = _with_graph()
    shown = _present_bias()
    looked = lab.look(options.question, lab.graph, bias=shown, text=options.text, answer=options.answer)

    def adopt(changed: "Bias") -> str | None:
        """Change the lab's bias too, unless the lab has been given another one since this map was drawn."""
        nonlocal shown
        if live.lab is not lab or lab.bias is not shown:
            return "This map shows an earlier bias, so the present one is unchanged. Run the cell again to adjust it."
        lab.bias = changed
        shown = changed
        return None

    display(view := AttentionView(looked, adopt))
    return view


def _export(options: argparse.Namespace, _: Session) -> None:
    bias, lab = _present_bias(), live_lab()
    path = lab.export(bias, options.file, graph=lab.graph)
    uses = f"As a chat model: %%semcache --model {path}" if lab.graph else "With a graph it would be a chat model too."
    _say(f"Wrote {path}{' and the files beside it' * bool(bias.weights or lab.graph)}. {uses}")


def _load(options: argparse.Namespace, live: Session) -> None:
    from workbench.attention.lab import AttentionLab

    live.lab = AttentionLab.from_yaml(options.file)
    _say(f"Loaded {options.file}: {repr(live.lab.bias).strip('<>').lower()}, on {live.lab.name}.")
