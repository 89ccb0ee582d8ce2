// The tuner's outer part: its tabs, the buttons that apply and export, and the status line.

function render({ model, el }) {
  const lifetime = new AbortController();
  const send = (message, busyText) => request(model, { ...message, threshold: model.get("threshold") }, busyText);
  // The kernel tunes again only if a label or a setting has changed.
  const retune = () => send({ do: "retune" }, "Updating the figures …");
  function cluster() {
    if (!model.get("patterns").patterns) request(model, { do: "patterns" }, "Finding patterns …");
  }
  const tabs = [
    { name: "Threshold", build: thresholdTab, rebuildOn: "curve", onOpen: retune },
    model.get("labelling").queue && {
      name: "Label",
      build: labelTab,
      onOpen: (panel) => panel.querySelector(".wb-labelling")?.focus({ preventScroll: true }),
    },
    { name: "Patterns", build: patternsTab, rebuildOn: "patterns", onOpen: cluster },
    { name: "Pollution", build: pollutionTab, rebuildOn: "pollution", onOpen: retune },
  ].filter(Boolean);

  const labelling = model.get("labelling");
  const needsLabels = labelling.queue && (labelling.left || !model.get("curve").points);
  const first = needsLabels ? tabs[1] : tabs[0];
  const { list, panel } = tabbed(model, tabs, lifetime.signal, first);
  const source = h("span.quiet");
  function drawSource() {
    const curve = model.get("curve");
    source.textContent = curve.points ? `${curve.source} · ${count(curve.labels)} labels` : "";
  }
  listen(model, "change:curve", drawSource, lifetime.signal);
  drawSource();

  const file = fileNameInput("semcache.yaml");

  el.append(
    ...widgetBox(
      model,
      "tuner",
      h("div.top", null, list, source),
      panel,
      h(
        "div.row.bottom",
        null,
        button("Apply to the live cache", () => send({ do: "apply" }, "Applying …"), true),
        button("Export", () => send({ do: "export", file: file.value }, "Writing …")),
        file,
        statusLine(model, lifetime.signal),
      ),
    ),
  );
  return () => lifetime.abort();
}

export default { render };
