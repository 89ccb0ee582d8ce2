// The hop trace: a verdict, the paths that the tools took, the quote behind each hop, and a timeline.

function quotePane(evidence) {
  return [
    h("div.heading", null, evidence.heading),
    h(
      "div.source",
      { dir: "auto" },
      h("span.context", null, evidence.before),
      h("mark", null, evidence.quote),
      h("span.context", null, evidence.after),
    ),
    h("div.quiet", null, evidence.summary),
    evidence.details && details(evidence.details),
    evidence.pdf && h("div.pages", { tabindex: 0, role: "group", "aria-label": "The quoted page" }),
  ].filter(Boolean);
}

/** Shows a PDF page, with a box around each line of the quote. */
function pagePicture({ page, size: [width, height], boxes }, bytes, onload) {
  const share = (part, whole) => `${(100 * part) / whole}%`;
  const picture = h("img", { alt: `Page ${page}`, src: URL.createObjectURL(new Blob([bytes], { type: "image/png" })) });
  picture.onload = () => {
    URL.revokeObjectURL(picture.src);
    onload();
  };
  const frames = boxes.map(([left, top, right, bottom]) =>
    h("div.box", {
      style: `left:${share(left, width)};top:${share(top, height)};width:${share(right - left, width)};height:${share(bottom - top, height)}`,
    }),
  );
  return h("div.page", null, picture, frames);
}

function timeline({ rows, summary }, showSpan) {
  const total = Math.max(...rows.map((row) => row.from + row.seconds)) || 1;
  const line = (row) => {
    const bar = h("span.bar", {
      style: `margin-left:${Math.min(99, (100 * row.from) / total)}%;width:${(100 * row.seconds) / total}%`,
    });
    const name = h("span.name", { style: `padding-left:${row.depth * 12}px` }, row.failed && "✗ ", row.name);
    const span = h(
      row.failed ? "button.span.failed" : "button.span",
      { type: "button" },
      name,
      h("span.track", null, bar),
      h("span.quiet", null, row.took),
    );
    span.onclick = () => showSpan(row, span);
    return span;
  };
  return section(
    "Timeline (click a step for its input and output)",
    h("div.scroll", null, rows.map(line)),
    summary.map((text) => h("div.quiet", null, text)),
  );
}

function render({ model, el }) {
  const lifetime = new AbortController();
  const view = model.get("view");
  const detail = h("div.detail", { "aria-live": "polite" });
  let selectedElement;
  let selectedCites;
  function select(element, content) {
    selectedElement?.removeAttribute("aria-current");
    selectedElement = element;
    element.setAttribute("aria-current", "true");
    detail.replaceChildren(...content);
  }
  function showQuote(cites, element) {
    const evidence = model.get("view").evidence[cites[0]][cites[1]];
    select(element, quotePane(evidence));
    const [pane, mark] = detail.querySelectorAll(".wb-source, mark");
    requestAnimationFrame(() => (pane.scrollTop = mark.offsetTop - 60));
    selectedCites = String(cites);
    if (evidence.pdf) request(model, { do: "page", cites }, "Drawing the page …");
  }
  const showSpan = (row, element) =>
    select(element, [
      h("div.heading", null, `${row.name} · ${row.took}`),
      ...row.attributes.map(([name, text]) => h("div.fact", null, h("span.quiet", null, `${name} `), text)),
    ]);
  listen(
    model,
    "msg:custom",
    (message, buffers) => {
      const pages = detail.querySelector(".wb-pages");
      if (message.is !== "pages" || String(message.cites) !== selectedCites || !pages) return;
      const centre = () => (pages.scrollTop = pages.querySelector(".wb-box").offsetTop - 110);
      pages.replaceChildren(...message.pages.map((page, at) => pagePicture(page, buffers[at], centre)));
    },
    lifetime.signal,
  );

  const notes = h("div");
  const badge = h("span");
  const rightAnswer = h("input.file.own", {
    type: "text",
    placeholder: "the right answer, if there is one",
    "aria-label": "The right answer",
  });
  const withdraw = button("Withdraw review", () => {
    rightAnswer.value = "";
    rightAnswer.focus(); // This button is about to be hidden, and keys would then go to the notebook.
    request(model, { do: "withdraw" }, "Saving …");
  });
  function drawVerdict() {
    withdraw.hidden = !model.get("view").reviewed;
    const { answer, reason, detail: scores, notes: lines = [], tone, badge: label } = model.get("view");
    badge.replaceChildren(h(`span.badge.${tone}-hop`, null, label));
    notes.replaceChildren(
      answer ? h("div.reading.question", { dir: "auto" }, answer) : "",
      ...[reason, ...lines].map((note) => h("div.quiet", null, note)),
    );
    if (scores) notes.append(details([scores]));
  }
  listen(model, "change:view", drawVerdict, lifetime.signal);
  drawVerdict();
  const review = (accepted) => request(model, { do: "review", accepted, answer: rightAnswer.value }, "Saving …");
  const hops = h("div");
  // A review changes the colour and the remark at the end of a path, so the tree is drawn again.
  function drawHops() {
    const { paths = [] } = model.get("view");
    const nodes = () => [...hops.querySelectorAll("button.wb-node")];
    const selected = nodes().indexOf(selectedElement);
    if (paths.length)
      hops.replaceChildren(
        h("div.heading", null, "From the question to the answer (click a box for its evidence)"),
        hopTree(paths, showQuote),
      );
    if (selected >= 0) {
      const { evidence } = model.get("view");
      const [path, step] = selectedCites.split(",");
      const pages = detail.querySelector(".wb-pages");
      const scrolled = pages?.scrollTop;
      select(nodes()[selected], quotePane(evidence[path][step]));
      // The picture of the page is kept, because asking for it again would replace the status line.
      detail.querySelector(".wb-pages")?.replaceWith(pages);
      if (pages) pages.scrollTop = scrolled;
    }
  }
  el.append(
    ...widgetBox(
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
      h(
        "div.row.bottom",
        null,
        view.reviewable && [
          "Is the answer right?",
          button("Accept", () => review(true)),
          button("Overturn", () => review(false)),
          rightAnswer,
          withdraw,
        ],
        statusLine(model, lifetime.signal),
      ),
    ),
  );
  listen(model, "change:view", drawHops, lifetime.signal);
  drawHops();
  // At first the last quote of the first path is open or, if there is none, the first step of the timeline.
  const quotes = view.paths?.[0]?.steps.filter((step) => step.cites).length;
  const opened = quotes ? hops.querySelectorAll("button.wb-node")[quotes - 1] : el.querySelector(".wb-span");
  opened.click();
  return () => lifetime.abort();
}

export default { render };
