// Sliders for the arbiter and the retrieval, and what they do to the labelled questions.

function render({ model, el }) {
  const life = new AbortController();
  const inputs = {};
  const moved = new Set();
  const settings = () => Object.fromEntries([...moved].map((name) => [name, Number(inputs[name].value)]));
  const act = (message, waiting) => request(model, { ...message, settings: settings() }, waiting);

  const update = paced(model, () => act({ do: "set" }, "Working …"), life.signal);

  function slider([name, label, min, max, step, value]) {
    const reading = h("output", null, value);
    const input = (inputs[name] = h("input.slider", { type: "range", min, max: Math.max(max, value), step, value, "aria-label": label }));
    const quick = name === "threshold" || name === "margin"; // the others make the tools run again
    input.oninput = () => (moved.add(name), (reading.textContent = input.value), quick && update());
    input.onchange = () => quick || update();
    return h("label.setting", null, h("span", null, label), input, reading);
  }
  const group = (title, sliders) => h("div", null, h("div.heading", null, title), sliders.map(slider));

  const results = h("div.stack");
  const lists = h("div.columns");
  let drawn = new AbortController();
  function draw() {
    drawn.abort();
    drawn = new AbortController();
    const { counts, figure, listed } = model.get("view");
    const all = counts.right + counts.wrong + counts.reviews;
    let bound = `at most ${percent(counts.bound)} of verified (95%)`;
    if (counts.bound === null) bound = "no right answer to compare with";
    if (counts.overturned) bound = `no bound: reviews hold back ${count(counts.overturned)} of these answers`;
    if (counts.moved) bound = "no bound: tuned on these labels";
    const tiles = [
      tile("Verified and right", count(counts.right), `${percent(counts.right / all)} of ${count(all)} questions`),
      tile("Verified and wrong", count(counts.wrong), bound, counts.wrong > 0),
      tile("For review", count(counts.reviews), `${percent(counts.reviews / all)} of the questions`),
    ];
    results.replaceChildren(h("div.tiles.small", null, tiles), chart(model, figure, "Right, wrong and reviewed verdicts at each threshold", drawn.signal));
    const list = (title, tone, items) =>
      h("div", null, h("div.heading", null, title), items.length ? h("ul.pairs.scroll", { tabindex: 0 }, items.map((item) => h(`li.pair.${tone}`, null, h("div.texts", null, h("div.question", { dir: "auto" }, item.question), h("div.quiet", null, item.detail))))) : empty("None."));
    lists.replaceChildren(list("Wrong verdicts", "wrong", listed.wrong), list("Sent to review", "plain", listed.reviews));
  }
  listen(model, "change:view", draw, life.signal);

  const { arbiter, retrieval } = model.get("view").sliders;
  const file = h("input.file", { type: "text", value: "agent.yaml", "aria-label": "File to export to", spellcheck: "false" });
  el.append(
    ...frame(
      model,
      "agent-tuner",
      h("div.panel.stack", null, h("div.columns", null, h("div.stack", null, group("Arbiter", arbiter), group("Retrieval", retrieval)), results), lists),
      h(
        "div.row.bottom",
        null,
        button("Apply to the agent", () => act({ do: "apply" }, "Applying …"), true),
        button("Export", () => act({ do: "export", file: file.value }, "Writing …")),
        file,
        statusLine(model, life.signal),
      ),
    ),
  );
  draw();
  return () => (drawn.abort(), life.abort());
}

export default { render };
