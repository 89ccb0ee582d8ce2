// The tuner's Threshold tab. The figures for every threshold are already in the browser, so the slider never waits for the kernel.

/** Creates a tile whose figure and detail can be changed with `set`. */
function liveTile(label, ...extra) {
  const value = h("div.value");
  const detail = h("div.quiet");
  const node = h("div.tile", null, h("div.quiet", null, label), value, detail, extra);
  function set(valueText, detailText) {
    value.textContent = valueText;
    detail.textContent = detailText;
  }
  return { node, set };
}

/** Returns a short and a long statement of whether a threshold keeps wrong hits under the user's limit. */
function certification(point, maxWrong) {
  const limit = `${Number((maxWrong * 100).toFixed(2))}%`;
  if (point.certified) {
    return [
      `✓ Certified: at most ${limit} wrong`,
      `With 95% confidence, at most ${limit} of the hits are wrong on questions like these. Press Apply to use this threshold.`,
    ];
  }
  if (point.wrong_rate > maxWrong) {
    return [`Not certified: over ${limit} wrong`, `More than ${limit} of the hits are wrong. Raise the threshold.`];
  }
  return [
    "Not certified: too little evidence",
    `These labels cannot show that at most ${limit} of the hits are wrong. Try the recommended threshold, or add labels.`,
  ];
}

function thresholdTab(model, signal) {
  const curve = model.get("curve");
  if (!curve.points)
    return empty("There are no labels yet. Label some pairs in the Label tab, and the figures will appear here.");
  const { points, pairs, axis } = curve;
  const [low, high] = axis.range;
  const nearest = (value) =>
    points.reduce((a, b) => (Math.abs(b.threshold - value) < Math.abs(a.threshold - value) ? b : a));
  const choose = (point) => {
    model.set("threshold", point.threshold);
  };
  const save = () => model.save_changes();

  const slider = h("input.slider", {
    type: "range",
    min: 0,
    max: points.length - 1,
    "aria-label": `Threshold on ${curve.scale}`,
  });
  slider.oninput = () => choose(points[slider.value]);
  slider.onchange = save;
  const reading = h("output.reading");
  const seal = h("span.seal");
  const advice = h("span");
  const reset = button(`Recommended: ${curve.recommended.toFixed(2)}`, () => {
    choose(nearest(curve.recommended));
    save();
  });

  const price = h("input.price", {
    type: "number",
    min: 0,
    step: "any",
    value: model.get("price"),
    "aria-label": "Dollars for one answer",
  });
  price.oninput = () => {
    model.set("price", Math.max(0, Number(price.value) || 0));
    save();
  };
  const right = liveTile("Right hits");
  const wrong = liveTile("Wrong hits");
  const money = liveTile("Saved per million requests", h("label.quiet", null, "at $", price, " an answer"));

  const lines = [];
  const charts = curve.charts.map((figure, index) => {
    const { l, r, t, b } = axis.margin;
    const line = h("div.line");
    const area = h("div.area", { style: `inset:${t}px ${r}px ${b}px ${l}px` }, line);
    const drag = (event) => {
      const box = area.getBoundingClientRect();
      choose(nearest(low + ((event.clientX - box.left) / box.width) * (high - low)));
    };
    area.onpointerdown = (event) => {
      area.setPointerCapture(event.pointerId);
      drag(event);
    };
    area.onpointermove = (event) => {
      if (area.hasPointerCapture(event.pointerId)) drag(event);
    };
    area.onpointerup = save;
    lines.push(line);
    const label = ["How the labelled pairs score", "Right and wrong hits by threshold"][index];
    return h(
      "div.chart",
      null,
      h("div.heading", null, label),
      h("div.frame", null, chart(model, figure, label, signal), area),
    );
  });

  const lists = { above: h("ul.pairs"), below: h("ul.pairs"), stopped: h("ul.pairs.columns") };
  const cards = {
    above: (pair) => pairCard(pair, pair.same ? "right" : "wrong", pair.same ? "✓ right hit" : "✗ wrong hit"),
    below: (pair) => pairCard(pair, "neutral", pair.same ? "same answer, but missed" : "✓ rightly missed"),
    stopped: (pair) =>
      pairCard(pair, "neutral", pair.same ? "same answer, but missed" : "✓ rightly missed", pair.reason),
  };

  function draw() {
    const point = nearest(model.get("threshold"));
    slider.value = points.indexOf(point);
    reading.textContent = point.threshold.toFixed(2);
    slider.setAttribute("aria-valuetext", reading.textContent);
    [seal.textContent, advice.textContent] = certification(point, curve.max_wrong);
    seal.classList.toggle("wb-safe", point.certified);
    right.set(
      percent(point.right_rate),
      `of ${count(point.requests)} requests; ${percent(curve.before)} before tuning`,
    );
    wrong.set(point.hits ? percent(point.wrong_rate) : "–", `${count(point.wrong)} of ${count(point.hits)} hits`);
    wrong.node.classList.toggle("wb-over", point.wrong_rate > curve.max_wrong);
    money.set(`$${count(Math.round(point.right_rate * model.get("price") * 1e6))}`, "");
    for (const line of lines) line.style.left = `${Math.max(0, (point.threshold - low) / (high - low)) * 100}%`;
    for (const [side, list] of Object.entries(lists)) {
      const shown = point[side].map((position) => cards[side](pairs[position]));
      list.replaceChildren(...(shown.length ? shown : [h("li.quiet", null, "None.")]));
    }
  }
  listen(model, "change:threshold", draw, signal);
  listen(model, "change:price", draw, signal);
  draw();

  const notes = h(
    "ul.notes",
    null,
    curve.notes.map((note) => h("li", null, note)),
  );
  return h(
    "div.stack",
    null,
    h("div.row", null, h("b", null, "Threshold"), slider, reading, seal, reset),
    h(
      "div.quiet.advice",
      null,
      `A question can be a hit only if its ${curve.scale} against a cached question reaches the threshold. `,
      advice,
    ),
    h("div.tiles", null, right.node, wrong.node, money.node),
    h("div.columns", null, charts),
    h(
      "div.columns",
      null,
      section("Misses just below the threshold", lists.below),
      section("Hits just above the threshold", lists.above),
    ),
    h("details", null, h("summary", null, "Above the threshold, but a check found a difference"), lists.stopped),
    curve.notes.length > 0 &&
      h("details", { open: !points.some((point) => point.certified) }, h("summary", null, "What tuning found"), notes),
  );
}
