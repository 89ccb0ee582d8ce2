// The frame: tabs, the buttons that apply and export, and the status line.

function render({ model, el }) {
  const life = new AbortController();
  const labelled = () => JSON.stringify([model.get("labelling").marked, model.get("labelling").by_model]);
  let tunedOn = labelled();
  const retune = () => {
    if (tunedOn === labelled()) return;
    tunedOn = labelled();
    request(model, { do: "retune" }, "Tuning on your labels …");
  };
  const cluster = () => model.get("patterns").patterns || request(model, { do: "patterns" }, "Finding patterns …");
  const tabs = [
    { name: "Threshold", build: thresholdTab, follows: "curve", opened: retune },
    model.get("labelling").queue && { name: "Label", build: labelTab },
    { name: "Patterns", build: patternsTab, follows: "patterns", opened: cluster },
    { name: "Pollution", build: pollutionTab, follows: "pollution", opened: retune },
  ].filter(Boolean);

  const panel = h("div.panel", { role: "tabpanel" });
  const source = h("span.quiet");
  let active;
  let shown = new AbortController();
  function show(tab) {
    shown.abort();
    shown = new AbortController();
    active = tab;
    for (const other of tabs) other.button.setAttribute("aria-selected", other === tab);
    const curve = model.get("curve");
    source.textContent = curve.points ? `${curve.source} · ${count(curve.labels)} labels · ${curve.scale}` : "";
    panel.replaceChildren(tab.build(model, shown.signal));
  }
  for (const tab of tabs) {
    const open = () => (show(tab), tab.opened?.(), panel.querySelector(".wb-labelling")?.focus({ preventScroll: true }));
    tab.button = h("button.tab", { type: "button", role: "tab", onclick: open }, tab.name);
    if (tab.follows) listen(model, `change:${tab.follows}`, () => tab === active && show(tab), life.signal);
  }

  const file = h("input.file", { type: "text", value: "semcache.yaml", "aria-label": "File to export to", spellcheck: "false" });
  const act = (message, waiting) => request(model, { ...message, threshold: model.get("threshold") }, waiting);

  el.append(
    ...frame(
      model,
      "tuner",
      h("div.top", null, h("div.row", { role: "tablist" }, tabs.map((tab) => tab.button)), source),
      panel,
      h(
        "div.row.bottom",
        null,
        button("Apply to the live cache", () => act({ do: "apply" }, "Applying …"), true),
        button("Export", () => act({ do: "export", file: file.value }, "Writing …")),
        file,
        statusLine(model, life.signal),
      ),
    ),
  );
  const labelling = model.get("labelling");
  show(labelling.queue && (labelling.left || !model.get("curve").points) ? tabs[1] : tabs[0]);
  return () => (shown.abort(), life.abort());
}

export default { render };
