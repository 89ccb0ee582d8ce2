// The dashboard: the Overview tab with a cache's figures over time, and the Entries tab.

const PERIODS = [
  [1, "Last hour"],
  [24, "Last day"],
  [168, "Last week"],
  [720, "Last 30 days"],
  [8760, "Last year"],
];
const SEARCH_MODES = [
  ["containing", "containing"],
  ["like", "similar to"],
  ["key", "with the key"],
  ["tag", "with the tag"],
  ["user", "of the user"],
];

function dataTable(headers, rows) {
  const head = h(
    "tr",
    null,
    headers.map((name) => h("th", { scope: "col" }, name)),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      null,
      cells.map((cell) => h("td", null, cell)),
    ),
  );
  return h("table.grid", null, head, body);
}

function missTable(misses) {
  if (!misses.length) return empty("There were no misses.");
  const largest = Math.max(...misses.map(([, , number]) => number));
  const bar = (number) =>
    h("div.row", null, h("div.bar", { style: `width:${(70 * number) / largest}%` }), count(number));
  return dataTable(
    ["reason", "misses"],
    misses.map(([reason, advice, number]) => [[reason, h("div.quiet", null, advice)], bar(number)]),
  );
}

function overviewTab(model, signal) {
  const { alerts, tiles, charts, misses, latency, prices } = model.get("view");
  const plot = (title, figure) =>
    section(title, chart(model, figure, `${title} over time`, signal, { displayModeBar: false }));
  let figures = empty(
    "No questions were asked in this period. Run a %%semcache cell, or choose a longer period below.",
  );
  if (charts.length) {
    figures = h(
      "div.columns.halves",
      null,
      plot("Hits and misses", charts[0]),
      plot("Savings", charts[1]),
      section("Why questions missed the cache", missTable(misses)),
      section("Time for each step", dataTable(["step", "runs", "median", "95th percentile"], latency)),
    );
  }
  return h(
    "div.stack",
    null,
    alerts.map((alert) => h("div.alert", { role: "alert" }, `▲ ${alert}`)),
    h(
      "div.tiles.six",
      null,
      tiles.map((values) => tile(...values)),
    ),
    figures,
    h("div.quiet", null, prices),
  );
}

function entriesTab(model, signal) {
  let pages = 1;
  function search(showMore = false) {
    pages = showMore ? pages + 1 : 1;
    request(model, { do: "search", text: query.value, by: mode.value, pages }, "Searching …");
  }
  function onkeydown(event) {
    // In a Chinese input method, Enter first confirms the typed characters.
    if (event.key === "Enter" && !event.isComposing) search();
  }
  const query = h("input.file.search", {
    type: "search",
    "aria-label": "Search the entries",
    placeholder: "Leave empty for the newest",
    onkeydown,
  });
  const mode = dropdown("How to search", SEARCH_MODES, () => search());
  const list = h("ul.pairs.scroll", { tabindex: 0, "aria-label": "Entries" });

  function entryCard({ id, question, answer, facts, deleted }) {
    const texts = h(
      "div.texts",
      null,
      h("div.question.heading", { dir: "auto" }, question),
      h("div.question", { dir: "auto" }, answer),
      h("div.question.quiet", null, facts),
    );
    if (deleted) return h("li.pair.deleted", null, texts, h("span.button.quiet", null, "Deleted"));
    const deleteButton = button("Delete", () => {
      request(model, { do: "delete", entry: id }, "Deleting …");
      list.focus({ preventScroll: true });
    });
    deleteButton.setAttribute("aria-label", `Delete ${question}`);
    return h("li.pair", null, texts, deleteButton);
  }
  function draw() {
    const { rows, more } = model.get("listing");
    if (!rows) return;
    list.replaceChildren(...rows.map(entryCard));
    if (more)
      list.append(
        h(
          "li",
          null,
          button("Show more", () => search(true)),
        ),
      );
    if (!rows.length) list.append(h("li", null, empty("No entries were found.")));
  }
  listen(model, "change:listing", draw, signal);
  draw();
  search();
  return h(
    "div.stack",
    null,
    h(
      "div.row",
      null,
      "Entries",
      mode,
      query,
      button("Search", () => search()),
    ),
    list,
  );
}

function render({ model, el }) {
  const lifetime = new AbortController();
  const summary = h("span.quiet.question");
  const tabs = [
    { name: "Overview", build: overviewTab, rebuildOn: "view" },
    { name: "Entries", build: entriesTab },
  ];
  const { list, panel } = tabbed(model, tabs, lifetime.signal);
  const refresh = () => request(model, { do: "refresh", hours: Number(period.value) }, "Counting …");
  const { hours } = model.get("view");
  const isListed = PERIODS.some(([listed]) => listed === hours);
  const period = dropdown("Time span", isListed ? PERIODS : [[hours, `Last ${hours} hours`], ...PERIODS], refresh);
  function drawHeader() {
    summary.textContent = model.get("view").summary;
    period.value = model.get("view").hours;
  }
  listen(model, "change:view", drawHeader, lifetime.signal);
  drawHeader();
  const footer = h("div.row.bottom", null, period, button("Refresh", refresh), statusLine(model, lifetime.signal));
  el.append(...widgetBox(model, "dashboard", h("div.top", null, list, summary), panel, footer));
  return () => lifetime.abort();
}

export default { render };
