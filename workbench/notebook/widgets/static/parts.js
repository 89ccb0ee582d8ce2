// Pieces that every widget uses. The kernel joins the files of this folder into one module.

/** An element. Children that are strings become text nodes, so users' text is never parsed. */
function h(tag, props, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes.map((name) => `wb-${name}`));
  for (const [key, value] of Object.entries(props ?? {})) {
    // A listener, because an `onkeydown` property that returns false would cancel the key.
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key === "value") node.value = value;
    else if (value !== false) node.setAttribute(key, value === true ? "" : value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

/**
 * Decides for each key in a widget whether JupyterLab may use it as a shortcut.
 * Plain keys and text editing stay in the widget: otherwise arrows fold headings, and d, d deletes the cell.
 * Other keys with Ctrl or Cmd, such as Ctrl+S, go to JupyterLab.
 */
function routeKey(event) {
  if (!event.target.closest?.(".wb-widget")) return;
  const edits = /^([acvxyz]|arrow.*|backspace|delete|home|end)$/i.test(event.key);
  const isShortcut = (event.ctrlKey || event.metaKey) && !edits && !event.getModifierState("AltGraph");
  for (const node of event.target.closest(".wb-widget").parentNode.querySelectorAll("[data-lm-suppress-shortcuts]")) {
    node.removeAttribute("data-lm-suppress-shortcuts");
  }
  event.target.toggleAttribute("data-lm-suppress-shortcuts", !isShortcut);
}
// Each widget loads its own copy of this file, and the page needs one listener. It runs before JupyterLab's.
window.addEventListener("keydown", (globalThis.workbenchRouteKey ??= routeKey), true);

const percent = (share) => `${(share * 100).toFixed(1)}%`;
const count = (number) => number.toLocaleString("en");
const empty = (text) => h("p.empty", null, text);

/** A button. A double click acts once, because its second click may land on what has taken the button's place. */
function button(label, act, primary) {
  const onclick = (event) => event.detail > 1 || act(event);
  return h(primary ? "button.button.primary" : "button.button", { type: "button", onclick }, label);
}

const tile = (label, value, detail, over) => h(over ? "div.tile.over" : "div.tile", null, h("div.quiet", null, label), h("div.value", null, value), h("div.quiet", null, detail));

/** Tabs over one panel. A tab has a `name` and a `build`, is built again when what it `follows` changes, and may have `opened`. */
function tabbed(model, tabs, signal, first = tabs[0]) {
  const panel = h("div.panel", { role: "tabpanel" });
  let active;
  let shown = new AbortController();
  function show(tab) {
    shown.abort();
    shown = new AbortController();
    active = tab;
    for (const other of tabs) other.button.setAttribute("aria-selected", other === tab);
    panel.replaceChildren(tab.build(model, shown.signal));
  }
  for (const tab of tabs) {
    tab.button = h("button.tab", { type: "button", role: "tab", onclick: () => (show(tab), tab.opened?.(panel)) }, tab.name);
    if (tab.follows) listen(model, `change:${tab.follows}`, () => tab === active && show(tab), signal);
  }
  signal.addEventListener("abort", () => shown.abort());
  show(first);
  return { list: h("div.row", { role: "tablist" }, tabs.map((tab) => tab.button)), panel };
}

function marked(pieces) {
  return h("div.question", { dir: "auto" }, pieces.map(([text, differs]) => (differs ? h("mark", null, text) : text)));
}

function pairCard(pair, tone, label, detail) {
  return h(
    `li.pair.${tone}`,
    null,
    h("div.texts", null, marked(pair.a), marked(pair.b), detail && h("div.quiet", null, detail)),
    h("div.facts", null, h("span.tag", null, label), pair.score !== undefined && h("span.quiet", null, pair.score.toFixed(3))),
  );
}

/** Plotly comes from the kernel, once for the page. Each widget asks until one has had an answer. */
function plotly(model) {
  const shared = (globalThis.workbenchPlotly ??= {});
  shared.ready ??= new Promise((resolve) => (shared.resolve = resolve));
  if (!shared.library && !plotly.asked) {
    plotly.asked = true;
    model.on("msg:custom", (message, buffers) => {
      if (message.is !== "plotly" || shared.library) return;
      const module = { exports: {} };
      const page = globalThis.Plotly;
      new Function("module", "exports", "define", new TextDecoder().decode(buffers[0]))(module, module.exports);
      globalThis.Plotly = page;
      shared.resolve((shared.library = module.exports));
    });
    model.send({ do: "plotly" });
  }
  return shared.ready;
}

/** A chart that follows its width. It is drawn once it has one, so it also works in a hidden tab. */
function chart(model, figure, label, signal, config = { staticPlot: true }) {
  const plot = h("div.plot", { role: "img", "aria-label": label, style: `height:${figure.layout.height}px` });
  const observer = new ResizeObserver(async () => {
    const Plotly = await plotly(model);
    if (!plot.clientWidth || signal.aborted) return;
    const { data, layout } = structuredClone(figure);
    await Plotly.react(plot, data, { ...layout, width: plot.clientWidth }, config);
    plot.classList.add("wb-drawn");
  });
  observer.observe(plot);
  signal.addEventListener("abort", () => {
    observer.disconnect();
    globalThis.workbenchPlotly?.library?.purge(plot);
  });
  return plot;
}

function listen(model, event, handler, signal) {
  model.on(event, handler);
  signal.addEventListener("abort", () => model.off(event, handler));
}

function request(model, message, waiting) {
  model.set("status", { text: waiting, kind: "busy" });
  model.save_changes();
  model.send(message);
}

function statusLine(model, signal) {
  const status = h("span.status", { role: "status" });
  const report = () => {
    status.textContent = model.get("status").text ?? "";
    status.dataset.kind = model.get("status").kind ?? "";
  };
  listen(model, "change:status", report, signal);
  report();
  return status;
}

/** A widget's outer box, and the style that hides its static view while it lives. */
function frame(model, kind, ...parts) {
  return [h("style", null, `.${model.get("marker")} { display: none; }`), h(`div.widget.${kind}`, null, parts)];
}

/** Wraps `send` so that at most one request is under way. The newest wish follows when that one is answered. */
function paced(model, send, signal) {
  let busy = false;
  let again = false;
  function update() {
    if (busy) return void (again = true);
    busy = true;
    send();
  }
  const answered = () => {
    if (model.get("status").kind === "busy") return;
    busy = false;
    if (again) (again = false), update();
  };
  listen(model, "change:status", answered, signal);
  return update;
}
