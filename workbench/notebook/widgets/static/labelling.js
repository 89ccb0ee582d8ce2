// The Label tab. It runs ahead of the kernel: a key shows the next pair at once, and the mark is saved behind it.

function labelTab(model, signal) {
  const sent = new Set();
  const card = h("div.card", { "aria-live": "polite" });
  const tally = h("div.quiet");
  const current = () => model.get("labelling").queue.find((pair) => !sent.has(pair.at));

  function mark(same) {
    const pair = current();
    if (!pair) return;
    sent.add(pair.at);
    model.send({ do: "mark", at: pair.at, same });
    draw();
  }
  function undo() {
    sent.delete([...sent].pop());
    model.send({ do: "undo" });
  }

  function draw() {
    const state = model.get("labelling");
    const pair = current();
    const opinion = pair && pair.model_says !== null && `A model says: ${pair.model_says ? "same" : "different"}. `;
    const none = state.done || state.marked ? "No pairs left. Open the Threshold tab for the result." : "No similar questions to pair yet. Ask a few with %%semcache, or give a log: %semcache tune FILE";
    card.replaceChildren(
      ...(pair
        ? [marked(pair.a), marked(pair.b), h("div.quiet", null, opinion, pair.drawn === "random" ? "Drawn at random." : "Chosen for being hard.")]
        : [empty(state.left ? "Saving …" : none)]),
    );
    tally.textContent =
      `${count(state.marked)} marked and saved, of which ${count(state.certifying)} can certify · ` +
      `${count(state.by_model)} by a model · ${count(state.left)} left`;
  }
  listen(model, "change:labelling", draw, signal);
  draw();

  const actions = { s: ["Same", () => mark(true)], d: ["Different", () => mark(false)], k: ["Skip", () => mark(null)], u: ["Undo", undo] };
  const tab = h(
    "div.stack.labelling",
    { tabindex: 0, "aria-label": "Labelling: S for same, D for different, K to skip, U to undo" },
    h("div.heading", null, "Would one answer serve both questions?"),
    card,
    h(
      "div.row",
      null,
      Object.entries(actions).map(([key, [label, act]]) => button([label, h("kbd", null, key.toUpperCase())], act)),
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
    if (!event.repeat) action[1]();
  };
  return tab;
}
