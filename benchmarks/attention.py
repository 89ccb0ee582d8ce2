"""The learned bias against every control: on generated chains, on faulty graphs, and on MQuAKE's own wordings."""

import time

from common import header, parser, row
from multihop import mquake, with_faults
from workbench import AttentionLab, Bias
from workbench.attention.examples import read_examples
from workbench.attention.lab import DEFAULT_MODEL

PARTS = ("fit", "chains", "mquake", "missing", "wrong", "fixed")


def main() -> None:
    reader = parser(__doc__)
    reader.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    reader.add_argument("--model", default=DEFAULT_MODEL)
    reader.add_argument("--folder", default=".semcache/_experiments", help="a run that was stopped resumes from here")
    options = reader.parse_args()
    lab = AttentionLab(options.model)
    train, test = (read_examples(options.data / "multihop" / f"chains_{part}.jsonl") for part in ("train", "test"))
    third = [one for hops in (2, 3, 4) for one in [one for one in test if one.hops == hops][:34]]
    worded = mquake(options.data)
    experiments = {
        "chains": lambda: (train, test, {}),
        "fixed": lambda: (train, third[::2], {f"{kind} bias": Bias(kind) for kind in ("edge", "hop_decay", "span")}),
        "missing": lambda: (train, with_faults(third, wrong=False), {}),
        "wrong": lambda: (train, with_faults(third, wrong=True), {}),
        "mquake": lambda: (worded[0], worded[1][::2], {}),
    }
    for part in options.parts:
        started = time.perf_counter()
        if part == "fit":
            lab.fit(train)
        else:
            *data, biases = experiments[part]()
            names, *lines = lab.compare(*data, biases=biases, folder=options.folder).summary()
            header(part, *names[1:])
            for line in lines:
                row(*line)
        print(f"\n{part}: {time.perf_counter() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
