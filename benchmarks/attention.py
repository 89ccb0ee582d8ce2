"""The learned bias against every control: on generated chains, on faulty graphs, and on MQuAKE's own wordings."""

import time

from common import header, parser, row
from multihop import mquake, with_faults
from workbench import AttentionLab, Bias
from workbench.attention.examples import read_examples
from workbench.attention.lab import DEFAULT_MODEL

PARTS = ("fit", "chains", "mquake", "missing", "wrong", "fixed")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    arguments.add_argument("--model", default=DEFAULT_MODEL)
    arguments.add_argument(
        "--folder", default=".semcache/_experiments", help="a run that was stopped resumes from here"
    )
    options = arguments.parse_args()
    lab = AttentionLab(options.model)
    train, test = (read_examples(options.data / "multihop" / f"chains_{part}.jsonl") for part in ("train", "test"))
    sample = []
    for hops in (2, 3, 4):
        sample += [example for example in test if example.hops == hops][:34]
    mquake_train, mquake_test = mquake(options.data)
    experiments = {
        "chains": lambda: (train, test, {}),
        "fixed": lambda: (train, sample[::2], {f"{kind} bias": Bias(kind) for kind in ("edge", "hop_decay", "span")}),
        "missing": lambda: (train, with_faults(sample, wrong=False), {}),
        "wrong": lambda: (train, with_faults(sample, wrong=True), {}),
        "mquake": lambda: (mquake_train, mquake_test[::2], {}),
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
