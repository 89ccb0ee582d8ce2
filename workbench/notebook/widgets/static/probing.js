// The Patterns and Pollution tabs.

function patternsTab(model, signal) {
  const { map, patterns } = model.get("patterns");
  if (!patterns) return empty("The questions are being clustered.");
  if (!patterns.length) return empty("No patterns: it takes a few dozen questions, some of them alike.");
  const treatments = { "": "normal", strict: "strict", loose: "loose", never: "never cache" };
  const rows = patterns.map((pattern, at) => {
    const options = Object.entries(treatments).map(([value, label]) => h("option", { value }, label));
    const select = h("select", { "aria-label": `Policy for ${pattern.name}` }, options);
    const show = () => (select.value = model.get("policies")[pattern.name] ?? "");
    listen(model, "change:policies", show, signal);
    show();
    select.onchange = () => request(model, { do: "policy", at, treat: select.value, threshold: model.get("threshold") }, "Tuning again with this policy …");
    const about = h("div.texts", null, h("b", null, `${at + 1}. ${pattern.name}`), h("div.quiet", null, `${pattern.size} like “${pattern.example}”`));
    return h("li.pair.neutral", null, about, select);
  });
  const drawn = chart(model, map, "Map of question patterns", signal, { displayModeBar: false });
  return h(
    "div.stack",
    null,
    h("div.quiet", null, "Each dot is a question, and similar ones lie together. A policy covers new questions that resemble its pattern."),
    h("div.columns", null, drawn, h("ul.pairs.scroll", null, rows)),
  );
}

function pollutionTab(model) {
  const { counts, hits, stopped, threshold } = model.get("pollution");
  const run = button("Run the test", () => request(model, { do: "pollution", threshold: model.get("threshold") }, "Making look-alikes …"));
  const about = "Changes a number, a name or a direction in your questions, or negates or reverses them. None of these should hit.";
  const top = h("div.row", null, run, h("span.quiet", null, about));
  if (!counts) return top;
  const tiles = Object.entries(counts).map(([kind, [hit, tried]]) => {
    const made = liveTile(kind);
    made.set(tried ? `${hit} of ${tried}` : "–", tried ? "would hit" : "none could be made");
    made.node.classList.toggle("wb-over", hit > 0);
    return made.node;
  });
  const list = (title, pairs, tone) =>
    pairs.length > 0 &&
    h("div", null, h("div.heading", null, title), h("ul.pairs.columns", null, pairs.map((pair) => pairCard(pair, tone, pair.kind, pair.reason))));
  return h(
    "div.stack",
    null,
    top,
    h("div.heading", null, `At threshold ${threshold.toFixed(2)}`),
    h("div.tiles.small", null, tiles),
    list("Would get the wrong answer", hits, "wrong"),
    list("Stopped, for example", stopped, "neutral"),
  );
}
