// Helpers that every widget uses. The kernel joins this file and a widget's own files into one module.

/**
 * Creates an element. `tag` is a name with classes, such as "div.row", and each class gets the prefix "wb-".
 * Children that are strings become text nodes, so users' text is never parsed as HTML.
 */
function h(tag, props, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes.map((name) => `wb-${name}`));
  for (const [key, value] of Object.entries(props ?? {})) {
    // This adds a listener, because an `onkeydown` property that returns false would cancel the key.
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
const section = (title, ...content) => h("div", null, h("div.heading", null, title), ...content);
const fileNameInput = (value) =>
  h("input.file", { type: "text", value, "aria-label": "File to export to", spellcheck: "false" });

/** Creates lines that stay folded until the user opens "Details". Scores belong here. */
function details(lines) {
  const content = lines.map((line) => h("div.quiet", null, line));
  return h("details", null, h("summary", null, "Details"), content);
}

/** Creates a drop-down list from pairs of a value and its text. */
function dropdown(label, options, onchange) {
  const items = options.map(([value, text]) => h("option", { value }, text));
  return h("select", { "aria-label": label, onchange }, items);
}

/** Creates a button. A double click acts once, because its second click may land on what has taken the button's place. */
function button(label, action, primary) {
  const onclick = (event) => {
    if (event.detail <= 1) action(event);
  };
  return h(primary ? "button.button.primary" : "button.button", { type: "button", onclick }, label);
}

/** Creates a box with one large figure. `isOverLimit` marks the figure as a warning. */
function tile(label, value, detail, isOverLimit) {
  return h(
    isOverLimit ? "div.tile.over" : "div.tile",
    null,
    h("div.quiet", null, label),
    h("div.value", null, value),
    h("div.quiet", null, detail),
  );
}

/**
 * Creates tabs over one panel. Each tab has a `name` and a function `build` that returns its content.
 * It may have `rebuildOn`, the trait whose changes rebuild it, and `onOpen`, which runs when the user opens it.
 */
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
    const onclick = () => {
      show(tab);
      tab.onOpen?.(panel);
    };
    const rebuild = () => {
      if (tab === active) show(tab);
    };
    tab.button = h("button.tab", { type: "button", role: "tab", onclick }, tab.name);
    if (tab.rebuildOn) listen(model, `change:${tab.rebuildOn}`, rebuild, signal);
  }
  signal.addEventListener("abort", () => shown.abort());
  show(first);
  return {
    list: h(
      "div.row",
      { role: "tablist" },
      tabs.map((tab) => tab.button),
    ),
    panel,
  };
}

/** Shows a question with the words that differ highlighted. */
function highlighted(pieces) {
  return h(
    "div.question",
    { dir: "auto" },
    pieces.map(([text, differs]) => (differs ? h("mark", null, text) : text)),
  );
}

/** Shows two questions, with a label and their score at the side. */
function pairCard(pair, tone, label, detail) {
  return h(
    `li.pair.${tone}`,
    null,
    h("div.texts", null, highlighted(pair.a), highlighted(pair.b), detail && h("div.quiet", null, detail)),
    h(
      "div.facts",
      null,
      h("span.tag", null, label),
      pair.score !== undefined && h("span.quiet", null, `score ${pair.score.toFixed(3)}`),
    ),
  );
}

/** Returns a promise of Plotly. The kernel sends it once for the page, and each widget asks until one has it. */
function loadPlotly(model) {
  const shared = (globalThis.workbenchPlotly ??= {});
  shared.ready ??= new Promise((resolve) => (shared.resolve = resolve));
  if (!shared.library && !loadPlotly.asked) {
    loadPlotly.asked = true;
    model.on("msg:custom", (message, buffers) => {
      if (message.is !== "plotly" || shared.library) return;
      const module = { exports: {} };
      const pagePlotly = globalThis.Plotly; // Running the script overwrites the page's own copy.
      new Function("module", "exports", "define", new TextDecoder().decode(buffers[0]))(module, module.exports);
      globalThis.Plotly = pagePlotly;
      shared.library = module.exports;
      shared.resolve(shared.library);
    });
    model.send({ do: "plotly" });
  }
  return shared.ready;
}

/** Creates a chart that is drawn whenever its width changes, so it also works in a tab that starts hidden. */
function chart(model, figure, label, signal, config = { staticPlot: true }) {
  const plot = h("div.plot", { role: "img", "aria-label": label, style: `height:${figure.layout.height}px` });
  const observer = new ResizeObserver(async () => {
    const Plotly = await loadPlotly(model);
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

/** Calls `handler` on an event of the model, until `signal` is aborted. */
function listen(model, event, handler, signal) {
  model.on(event, handler);
  signal.addEventListener("abort", () => model.off(event, handler));
}

/** Sends a message to the kernel, and shows `busyText` in the status line until it is answered. */
function request(model, message, busyText) {
  model.set("status", { text: busyText, kind: "busy" });
  model.save_changes();
  model.send(message);
}

/** Creates the line that shows the kernel's progress, results and errors. */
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

/** Returns the style that hides a widget's static view, and the widget's outer box. */
function widgetBox(model, kind, ...parts) {
  return [h("style", null, `.${model.get("marker")} { display: none; }`), h(`div.widget.${kind}`, null, parts)];
}

/** Wraps `send` so that only one request runs at a time. Calls made meanwhile become one more request after it. */
function throttled(model, send, signal) {
  let busy = false;
  let pending = false;
  function update() {
    if (busy) {
      pending = true;
      return;
    }
    busy = true;
    send();
  }
  const answered = () => {
    if (model.get("status").kind === "busy") return;
    busy = false;
    if (pending) {
      pending = false;
      update();
    }
  };
  listen(model, "change:status", answered, signal);
  return update;
}
