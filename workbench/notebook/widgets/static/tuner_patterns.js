// The tuner's Patterns tab, and its Pollution tab, which tests the cache with look-alike questions.

function patternsTab(model, signal) {
  const { map, patterns } = model.get("patterns");
  if (!patterns) return empty("The questions are being clustered.");
  if (!patterns.length) return empty("No patterns were found. That needs a few dozen questions, some of them alike.");
  const treatments = [
    ["", "normal"],
    ["strict", "strict: fewer hits"],
    ["loose", "loose: more hits"],
    ["never", "never cache"],
  ];
  const rows = patterns.map((pattern, position) => {
    const select = dropdown(`Policy for ${pattern.name}`, treatments, () =>
      request(
        model,
        { do: "policy", position, treat: select.value, threshold: model.get("threshold") },
        "Tuning again with this policy …",
      ),
    );
    const show = () => (select.value = model.get("policies")[pattern.name] ?? "");
    listen(model, "change:policies", show, signal);
    show();
    const about = h(
      "div.texts",
      null,
      h("b", null, `${position + 1}. ${pattern.name}`),
      h("div.quiet", null, `${pattern.size} questions like “${pattern.example}”`),
    );
    return h("li.pair.neutral", null, about, select);
  });
  const plot = chart(model, map, "Map of question patterns", signal, { displayModeBar: false });
  return h(
    "div.stack",
    null,
    h(
      "div.quiet",
      null,
      "Each dot is a question, and similar ones lie together. Choose how the cache treats each group, and new questions that resemble it.",
    ),
    h("div.columns", null, plot, h("ul.pairs.scroll", null, rows)),
  );
}

function pollutionTab(model) {
  const { counts, hits, stopped, threshold } = model.get("pollution");
  const run = button("Run the test", () =>
    request(model, { do: "pollution", threshold: model.get("threshold") }, "Making look-alikes …"),
  );
  const about =
    "The test makes look-alikes of your questions with another number, name or direction, or a negation. They need other answers, so none should be a hit.";
  const top = h("div.row", null, run, h("span.quiet", null, about));
  if (!counts) return top;
  const tiles = Object.entries(counts).map(([kind, [wrongHits, tried]]) => {
    if (!tried) return tile(kind, "–", "no look-alike could be made");
    return tile(kind, `${wrongHits} of ${tried}`, "would be wrong hits", wrongHits > 0);
  });
  const list = (title, pairs, tone) =>
    pairs.length > 0 &&
    section(
      title,
      h(
        "ul.pairs.columns",
        null,
        pairs.map((pair) => pairCard(pair, tone, pair.kind, pair.reason)),
      ),
    );
  return h(
    "div.stack",
    null,
    top,
    h("div.heading", null, `At threshold ${threshold.toFixed(2)}`),
    h("div.tiles.small", null, tiles),
    list("Would get the wrong answer", hits, "wrong"),
    list("Examples that rightly miss", stopped, "neutral"),
  );
}
