// The tuner's Label tab. A key shows the next pair at once, and the kernel saves the label in the background.

function pairNote(pair) {
  const origin =
    pair.drawn === "random"
      ? "Picked at random, to measure wrong hits."
      : "Picked because it is a hard case, to train on.";
  if (pair.model_says === null) return origin;
  return `A model says: ${pair.model_says ? "same" : "different"}. ${origin}`;
}

function emptyQueueNote(state) {
  if (state.left) return "Saving …";
  if (state.done || state.marked) return "No pairs are left. Open the Threshold tab for the result.";
  return "There are no similar questions to compare yet. Ask a few with %%semcache, or give a log: %semcache tune FILE";
}

function labelTab(model, signal) {
  const sent = new Set();
  const card = h("div.card", { "aria-live": "polite" });
  const tally = h("div.quiet");
  const current = () => model.get("labelling").queue.find((pair) => !sent.has(pair.position));

  function mark(same) {
    const pair = current();
    if (!pair) return;
    sent.add(pair.position);
    model.send({ do: "mark", position: pair.position, same });
    draw();
  }
  function undo() {
    sent.delete([...sent].pop());
    model.send({ do: "undo" });
  }

  function draw() {
    const state = model.get("labelling");
    const pair = current();
    if (pair) card.replaceChildren(highlighted(pair.a), highlighted(pair.b), h("div.quiet", null, pairNote(pair)));
    else card.replaceChildren(empty(emptyQueueNote(state)));
    tally.textContent =
      `${count(state.marked)} labelled and saved (${count(state.certifying)} picked at random, which can certify a threshold) · ` +
      `${count(state.by_model)} by a model · ${count(state.left)} left`;
  }
  listen(model, "change:labelling", draw, signal);
  draw();

  const actions = {
    s: ["Same", () => mark(true)],
    d: ["Different", () => mark(false)],
    k: ["Skip", () => mark(null)],
    u: ["Undo", undo],
  };
  const tab = h(
    "div.stack.labelling",
    { tabindex: 0, "aria-label": "Labelling: S for same, D for different, K to skip, U to undo" },
    h("div.heading", null, "Would one answer serve both questions?"),
    card,
    h(
      "div.row",
      null,
      Object.entries(actions).map(([key, [label, action]]) =>
        button([label, h("kbd", null, key.toUpperCase())], action),
      ),
      h("span.gap"),
      button("Let the chat model pre-label 20", () => request(model, { do: "prelabel" }, "Loading the model …")),
    ),
    tally,
    h("div.quiet.hint", null, "Click here to use the keys."),
  );
  tab.onkeydown = (event) => {
    const action = actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    const [, run] = action;
    if (!event.repeat) run();
  };
  return tab;
}
