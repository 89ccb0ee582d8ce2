// One run: its verdict, the paths that the tools took, the quote behind each hop, and where the time went.

function quotePane(evidence) {
  return [
    h("div.heading", null, evidence.place),
    h("div.source", { dir: "auto" }, h("span.context", null, evidence.before), h("mark", null, evidence.quote), h("span.context", null, evidence.after)),
    evidence.facts.map((fact) => h("div.quiet", null, fact)),
    evidence.pdf && h("div.pages", { tabindex: 0, role: "group", "aria-label": "The quoted page" }),
  ].flat().filter(Boolean);
}

function pagePicture({ page, size: [width, height], boxes }, bytes, onload) {
  const share = (part, whole) => `${(100 * part) / whole}%`;
  const picture = h("img", { alt: `Page ${page}`, src: URL.createObjectURL(new Blob([bytes], { type: "image/png" })) });
  picture.onload = () => (URL.revokeObjectURL(picture.src), onload());
  const frames = boxes.map(([left, top, right, bottom]) =>
    h("div.box", { style: `left:${share(left, width)};top:${share(top, height)};width:${share(right - left, width)};height:${share(bottom - top, height)}` }),
  );
  return h("div.page", null, picture, frames);
}

function timeline({ rows, summary }, choose) {
  const whole = Math.max(...rows.map((row) => row.from + row.seconds)) || 1;
  const line = (row) => {
    const bar = h("span.bar", { style: `margin-left:${Math.min(99, (100 * row.from) / whole)}%;width:${(100 * row.seconds) / whole}%` });
    const name = h("span.name", { style: `padding-left:${row.depth * 12}px` }, row.failed && "✗ ", row.name);
    const span = h(row.failed ? "button.span.failed" : "button.span", { type: "button" }, name, h("span.track", null, bar), h("span.quiet", null, row.took));
    span.onclick = () => choose(row, span);
    return span;
  };
  return h("div", null, h("div.heading", null, "Timeline"), h("div.scroll", null, rows.map(line)), summary.map((text) => h("div.quiet", null, text)));
}

function render({ model, el }) {
  const life = new AbortController();
  const view = model.get("view");
  const detail = h("div.detail", { "aria-live": "polite" });
  let chosen;
  let wanted;
  function select(element, content) {
    chosen?.removeAttribute("aria-current");
    (chosen = element).setAttribute("aria-current", "true");
    detail.replaceChildren(...content);
  }
  function showQuote(cites, element) {
    const evidence = model.get("view").evidence[cites[0]][cites[1]];
    select(element, quotePane(evidence));
    const [pane, mark] = detail.querySelectorAll(".wb-source, mark");
    requestAnimationFrame(() => (pane.scrollTop = mark.offsetTop - 60));
    wanted = String(cites);
    if (evidence.pdf) request(model, { do: "page", cites }, "Drawing the page …");
  }
  const showSpan = (row, element) =>
    select(element, [h("div.heading", null, `${row.name} · ${row.took}`), ...row.facts.map(([name, text]) => h("div.fact", null, h("span.quiet", null, `${name} `), text))]);
  listen(
    model,
    "msg:custom",
    (message, buffers) => {
      const pages = detail.querySelector(".wb-pages");
      if (message.is !== "pages" || String(message.cites) !== wanted || !pages) return;
      const centre = () => (pages.scrollTop = pages.querySelector(".wb-box").offsetTop - 110);
      pages.replaceChildren(...message.pages.map((page, at) => pagePicture(page, buffers[at], centre)));
    },
    life.signal,
  );

  const notes = h("div");
  const badge = h("span");
  const own = h("input.file.own", { type: "text", placeholder: "the right answer, if there is one", "aria-label": "The right answer" });
  const withdraw = button("Withdraw review", () => {
    own.value = "";
    own.focus(); // this button is about to be hidden, and the keys would then go to the notebook
    request(model, { do: "withdraw" }, "Saving …");
  });
  function annotate() {
    withdraw.hidden = !model.get("view").reviewed;
    const { answer, reason, notes: said = [], tone, badge: word } = model.get("view");
    badge.replaceChildren(h(`span.badge.${tone}-hop`, null, word));
    notes.replaceChildren(answer ? h("div.reading.question", { dir: "auto" }, answer) : "", ...[reason, ...said].map((note) => h("div.quiet", null, note)));
  }
  listen(model, "change:view", annotate, life.signal);
  annotate();
  const review = (accepted) => request(model, { do: "review", accepted, answer: own.value }, "Saving …");
  const hops = h("div");
  // A review changes the colour and the word at the end of a path, so the tree is drawn again.
  function drawHops() {
    const { paths = [] } = model.get("view");
    const nodes = () => [...hops.querySelectorAll("button.wb-node")];
    const selected = nodes().indexOf(chosen);
    if (paths.length) hops.replaceChildren(h("div.heading", null, "Hops"), hopTree(paths, showQuote));
    if (selected >= 0) {
      const { evidence } = model.get("view");
      const [path, step] = wanted.split(",");
      const pages = detail.querySelector(".wb-pages");
      const scrolled = pages?.scrollTop;
      select(nodes()[selected], quotePane(evidence[path][step]));
      // The picture of the page is kept, because asking for it again would replace the status line.
      detail.querySelector(".wb-pages")?.replaceWith(pages);
      if (pages) pages.scrollTop = scrolled;
    }
  }
  el.append(
    ...frame(
      model,
      "trace",
      h("div.top.lead", null, h("div.question", { dir: "auto" }, view.question), badge),
      h(
        "div.panel.stack",
        null,
        notes,
        view.paths?.length > 0 && hops,
        h("div.columns", null, detail, timeline(view.timeline, showSpan)),
      ),
      h("div.row.bottom", null, view.reviewable && [button("Accept", () => review(true)), button("Overturn", () => review(false)), own, withdraw], statusLine(model, life.signal)),
    ),
  );
  listen(model, "change:view", drawHops, life.signal);
  drawHops();
  const first = view.paths?.[0]?.steps.filter((step) => step.cites).length;
  (first ? hops.querySelectorAll("button.wb-node")[first - 1] : el.querySelector(".wb-span")).click();
  return () => life.abort();
}

export default { render };
