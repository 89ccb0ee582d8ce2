// The cache over time, and its entries.

const SPANS = [[1, "Last hour"], [24, "Last day"], [168, "Last week"], [720, "Last 30 days"], [8760, "Last year"]];
const WAYS = [["containing", "containing"], ["like", "similar to"], ["key", "with the key"], ["tag", "with the tag"], ["user", "of the user"]];
const choice = (label, options, onchange) => h("select", { "aria-label": label, onchange }, options.map(([value, text]) => h("option", { value }, text)));

function overview(model, signal) {
  const { alerts, tiles, charts, misses, latency, prices } = model.get("view");
  const most = Math.max(...misses.map(([, number]) => number));
  const titled = (title, part) => h("div", null, h("div.heading", null, title), part);
  const grid = (head, rows) => h("table.grid", null, h("tr", null, head.map((name) => h("th", { scope: "col" }, name))), rows.map((cells) => h("tr", null, cells.map((cell) => h("td", null, cell)))));
  const bar = (number) => h("div.row", null, h("div.bar", { style: `width:${(70 * number) / most}%` }), count(number));
  const titles = ["Lookups", "Savings"];
  return h(
    "div.stack",
    null,
    alerts.map((alert) => h("div.alert", { role: "alert" }, `▲ ${alert}`)),
    h("div.tiles.six", null, tiles.map(([label, value, detail, over]) => tile(label, value, detail, over))),
    charts.length
      ? h(
          "div.columns.halves",
          null,
          charts.map((figure, at) => titled(titles[at], chart(model, figure, `${titles[at]} over time`, signal, { displayModeBar: false }))),
          titled("Why lookups missed", misses.length ? grid(["reason", "misses"], misses.map(([why, number]) => [why, bar(number)])) : empty("None did.")),
          titled("Time by stage", grid(["stage", "timed", "median", "95th percentile"], latency)),
        )
      : empty("Nothing was looked up in this time."),
    h("div.quiet", null, prices),
  );
}

function browser(model, signal) {
  let pages = 1;
  const search = (more) => request(model, { do: "search", text: text.value, by: way.value, pages: (pages = more ? pages + 1 : 1) }, "Searching …");
  const text = h("input.file.search", { type: "search", "aria-label": "Search the entries", placeholder: "Leave empty for the newest", onkeydown: (event) => event.key === "Enter" && !event.isComposing && search() });
  const way = choice("How to search", WAYS, () => search());
  const list = h("ul.pairs.scroll", { tabindex: 0, "aria-label": "Entries" });
  function item({ id, question, answer, facts, deleted }) {
    const remove = button("Delete", () => (request(model, { do: "delete", entry: id }, "Deleting …"), list.focus({ preventScroll: true })));
    remove.setAttribute("aria-label", `Delete ${question}`);
    return h(deleted ? "li.pair.deleted" : "li.pair", null, h("div.texts", null, h("div.question.heading", { dir: "auto" }, question), h("div.question", { dir: "auto" }, answer), h("div.question.quiet", null, facts)), deleted ? h("span.button.quiet", null, "Deleted") : remove);
  }
  function draw() {
    const { rows, more } = model.get("listing");
    if (rows) list.replaceChildren(...rows.map(item), more ? h("li", null, button("Show more", () => search(true))) : rows.length ? "" : h("li", null, empty("No entry.")));
  }
  listen(model, "change:listing", draw, signal);
  draw();
  search();
  return h("div.stack", null, h("div.row", null, "Entries", way, text, button("Search", () => search())), list);
}

function render({ model, el }) {
  const life = new AbortController();
  const place = h("span.quiet.question");
  const { list, panel } = tabbed(model, [{ name: "Overview", build: overview, follows: "view" }, { name: "Entries", build: browser }], life.signal);
  const look = () => request(model, { do: "look", hours: Number(span.value) }, "Counting …");
  const { hours } = model.get("view");
  const span = choice("Time span", SPANS.some(([known]) => known === hours) ? SPANS : [[hours, `Last ${hours} hours`], ...SPANS], look);
  const follow = () => ((place.textContent = model.get("view").place), (span.value = model.get("view").hours));
  listen(model, "change:view", follow, life.signal);
  follow();
  el.append(...frame(model, "dashboard", h("div.top", null, list, place), panel, h("div.row.bottom", null, span, button("Refresh", look), statusLine(model, life.signal))));
  return () => life.abort();
}

export default { render };
