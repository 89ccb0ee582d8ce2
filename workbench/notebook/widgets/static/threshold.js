// The Threshold tab. Every figure for every threshold is already here, so the slider never waits for the kernel.

function liveTile(label, ...extra) {
  const value = h("div.value");
  const detail = h("div.quiet");
  const node = h("div.tile", null, h("div.quiet", null, label), value, detail, extra);
  return { node, set: (main, small) => ([value.textContent, detail.textContent] = [main, small]) };
}

function thresholdTab(model, signal) {
  const curve = model.get("curve");
  if (!curve.points) return empty("No labels yet. Mark pairs in the Label tab, and the figures will appear here.");
  const { points, pairs, axis } = curve;
  const [low, high] = axis.range;
  const nearest = (value) => points.reduce((a, b) => (Math.abs(b.threshold - value) < Math.abs(a.threshold - value) ? b : a));
  const choose = (point) => {
    model.set("threshold", point.threshold);
  };
  const save = () => model.save_changes();

  const slider = h("input.slider", { type: "range", min: 0, max: points.length - 1, "aria-label": `Threshold on ${curve.scale}` });
  slider.oninput = () => choose(points[slider.value]);
  slider.onchange = save;
  const reading = h("output.reading");
  const seal = h("span.seal");
  const reset = button(`Recommended: ${curve.recommended.toFixed(2)}`, () => (choose(nearest(curve.recommended)), save()));

  const price = h("input.price", { type: "number", min: 0, step: "any", value: model.get("price"), "aria-label": "Dollars for one answer" });
  price.oninput = () => (model.set("price", Math.max(0, Number(price.value) || 0)), save());
  const right = liveTile("Right hits");
  const wrong = liveTile("Wrong hits");
  const money = liveTile("Saved per million requests", h("label.quiet", null, "at $", price, " an answer"));

  const lines = [];
  const charts = curve.charts.map((figure, at) => {
    const { l, r, t, b } = axis.margin;
    const line = h("div.line");
    const area = h("div.area", { style: `inset:${t}px ${r}px ${b}px ${l}px` }, line);
    const drag = (event) => {
      const box = area.getBoundingClientRect();
      choose(nearest(low + ((event.clientX - box.left) / box.width) * (high - low)));
    };
    area.onpointerdown = (event) => (area.setPointerCapture(event.pointerId), drag(event));
    area.onpointermove = (event) => area.hasPointerCapture(event.pointerId) && drag(event);
    area.onpointerup = save;
    lines.push(line);
    const label = ["Scores of same and different pairs", "Right and wrong hits by threshold"][at];
    return h("div.chart", null, h("div.heading", null, label), h("div.frame", null, chart(model, figure, label, signal), area));
  });

  const lists = { above: h("ul.pairs"), below: h("ul.pairs"), stopped: h("ul.pairs.columns") };
  const cards = {
    above: (pair) => pairCard(pair, pair.same ? "right" : "wrong", pair.same ? "✓ right hit" : "✗ wrong hit"),
    below: (pair) => pairCard(pair, "neutral", pair.same ? "same: a lost hit" : "different"),
    stopped: (pair) => pairCard(pair, "neutral", pair.same ? "same: a lost hit" : "different", pair.reason),
  };

  function draw() {
    const point = nearest(model.get("threshold"));
    slider.value = points.indexOf(point);
    reading.textContent = point.threshold.toFixed(2);
    slider.setAttribute("aria-valuetext", reading.textContent);
    const bound = `${+(curve.max_wrong * 100).toFixed(2)}%`;
    const doubt = point.wrong_rate > curve.max_wrong ? `over ${bound} wrong` : `too few hits to show ${bound}`;
    seal.textContent = point.certified ? `✓ Certified: at most ${bound} wrong` : `Not certified: ${doubt}`;
    seal.classList.toggle("wb-safe", point.certified);
    right.set(percent(point.right_rate), `of ${count(point.requests)} requests; ${percent(curve.before)} before tuning`);
    wrong.set(point.hits ? percent(point.wrong_rate) : "–", `${count(point.wrong)} of ${count(point.hits)} hits`);
    wrong.node.classList.toggle("wb-over", point.wrong_rate > curve.max_wrong);
    money.set(`$${count(Math.round(point.right_rate * model.get("price") * 1e6))}`, "");
    for (const line of lines) line.style.left = `${Math.max(0, (point.threshold - low) / (high - low)) * 100}%`;
    for (const [side, list] of Object.entries(lists)) {
      const shown = point[side].map((at) => cards[side](pairs[at]));
      list.replaceChildren(...(shown.length ? shown : [h("li.quiet", null, "None.")]));
    }
  }
  listen(model, "change:threshold", draw, signal);
  listen(model, "change:price", draw, signal);
  draw();

  const section = (title, list) => h("div", null, h("div.heading", null, title), list);
  const notes = h("ul.notes", null, curve.notes.map((note) => h("li", null, note)));
  return h(
    "div.stack",
    null,
    h("div.row", null, h("b", null, "Threshold"), slider, reading, seal, reset),
    h("div.tiles", null, right.node, wrong.node, money.node),
    h("div.columns", null, charts),
    h("div.columns", null, section("Misses just below the line", lists.below), section("Hits just above the line", lists.above)),
    h("details", null, h("summary", null, "Above the line, but stopped by a check"), lists.stopped),
    curve.notes.length > 0 &&
      h("details", { open: !points.some((point) => point.certified) }, h("summary", null, "What tuning found"), notes),
  );
}
