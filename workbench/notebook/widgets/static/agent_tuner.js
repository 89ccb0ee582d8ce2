// The agent's tuner: sliders for its settings, and their effect on the labelled questions.

function settingSlider({ setting, label, minimum, maximum, step, help, value }, moved, update) {
  const reading = h("output", null, value);
  const input = h("input.slider", {
    type: "range",
    min: minimum,
    max: Math.max(maximum, value),
    step,
    value,
    "aria-label": label,
  });
  // These two are quick to evaluate. The others run the tools again, so they wait until the slider is released.
  const isQuick = setting === "threshold" || setting === "margin";
  input.oninput = () => {
    moved[setting] = Number(input.value);
    reading.textContent = input.value;
    if (isQuick) update();
  };
  if (!isQuick) input.onchange = update;
  return h("label.setting", { title: help }, h("span", null, label), input, reading);
}

/** Says how many wrong answers to expect on new questions, or why these labels cannot tell. */
function wrongAnswerEstimate(counts) {
  if (counts.moved) return "you tuned on these questions, so test on new ones";
  if (counts.overturned) return `not counting ${count(counts.overturned)} that reviewers overturned`;
  if (counts.bound === null) return "no right answer to compare with";
  return `at most ${percent(counts.bound)} of verified answers, with 95% confidence`;
}

function questionList(title, tone, items) {
  const cards = items.map((item) =>
    h(
      `li.pair.${tone}`,
      null,
      h("div.texts", null, h("div.question", { dir: "auto" }, item.question), h("div.quiet", null, item.detail)),
    ),
  );
  return section(title, items.length ? h("ul.pairs.scroll", { tabindex: 0 }, cards) : empty("None."));
}

function render({ model, el }) {
  const lifetime = new AbortController();
  const moved = {};
  const send = (message, busyText) => request(model, { ...message, settings: { ...moved } }, busyText);
  const update = throttled(model, () => send({ do: "set" }, "Working …"), lifetime.signal);

  const results = h("div.stack");
  const lists = h("div.columns");
  let chartLifetime = new AbortController();
  function draw() {
    chartLifetime.abort();
    chartLifetime = new AbortController();
    const { counts, figure, listed } = model.get("view");
    const total = counts.right + counts.wrong + counts.reviews;
    const tiles = [
      tile("Verified and right", count(counts.right), `${percent(counts.right / total)} of ${count(total)} questions`),
      tile("Verified and wrong", count(counts.wrong), wrongAnswerEstimate(counts), counts.wrong > 0),
      tile("For review", count(counts.reviews), `${percent(counts.reviews / total)} of the questions`),
    ];
    const plot = chart(model, figure, "Right, wrong and reviewed verdicts at each threshold", chartLifetime.signal);
    results.replaceChildren(h("div.tiles.small", null, tiles), plot);
    lists.replaceChildren(
      questionList("Wrong answers", "wrong", listed.wrong),
      questionList("Sent to review", "plain", listed.reviews),
    );
  }
  listen(model, "change:view", draw, lifetime.signal);

  const { arbiter, retrieval } = model.get("view").sliders;
  const group = (title, sliders) =>
    section(
      title,
      sliders.map((slider) => settingSlider(slider, moved, update)),
    );
  const controls = h(
    "div.stack",
    null,
    group("When an answer is verified", arbiter),
    group("How passages are found", retrieval),
  );
  const intro = h(
    "div.quiet",
    null,
    "A higher threshold gives fewer wrong answers and more manual reviews. Point at a slider to see what it does.",
  );
  const file = fileNameInput("agent.yaml");
  const footer = h(
    "div.row.bottom",
    null,
    button("Apply to the agent", () => send({ do: "apply" }, "Applying …"), true),
    button("Export", () => send({ do: "export", file: file.value }, "Writing …")),
    file,
    statusLine(model, lifetime.signal),
  );
  el.append(
    ...widgetBox(
      model,
      "agent-tuner",
      h("div.panel.stack", null, intro, h("div.columns", null, controls, results), lists),
      footer,
    ),
  );
  draw();
  return () => {
    chartLifetime.abort();
    lifetime.abort();
  };
}

export default { render };
