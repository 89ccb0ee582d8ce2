// The frame: tabs, the buttons that apply and export, and the status line.

function render({ model, el }) {
  const life = new AbortController();
  const act = (message, waiting) => request(model, { ...message, threshold: model.get("threshold") }, waiting);
  // The kernel tunes again only if a label or a setting has changed.
  const retune = () => act({ do: "retune" }, "Updating the figures …");
  const cluster = () => model.get("patterns").patterns || request(model, { do: "patterns" }, "Finding patterns …");
  const tabs = [
    { name: "Threshold", build: thresholdTab, follows: "curve", opened: retune },
    model.get("labelling").queue && { name: "Label", build: labelTab, opened: (panel) => panel.querySelector(".wb-labelling")?.focus({ preventScroll: true }) },
    { name: "Patterns", build: patternsTab, follows: "patterns", opened: cluster },
    { name: "Pollution", build: pollutionTab, follows: "pollution", opened: retune },
  ].filter(Boolean);

  const labelling = model.get("labelling");
  const first = labelling.queue && (labelling.left || !model.get("curve").points) ? tabs[1] : tabs[0];
  const { list, panel } = tabbed(model, tabs, life.signal, first);
  const source = h("span.quiet");
  const name = (curve = model.get("curve")) => (source.textContent = curve.points ? `${curve.source} · ${count(curve.labels)} labels · ${curve.scale}` : "");
  listen(model, "change:curve", () => name(), life.signal);
  name();

  const file = h("input.file", { type: "text", value: "semcache.yaml", "aria-label": "File to export to", spellcheck: "false" });

  el.append(
    ...frame(
      model,
      "tuner",
      h("div.top", null, list, source),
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
  return () => life.abort();
}

export default { render };
