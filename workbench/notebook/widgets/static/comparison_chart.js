// The accuracy chart of an attention experiment.

function render({ model, el }) {
  const lifetime = new AbortController();
  const plot = chart(model, model.get("figure"), "Accuracy under each condition, by hop count", lifetime.signal, {
    displayModeBar: false,
  });
  el.append(...widgetBox(model, "figure", h("div.panel", null, plot)));
  return () => lifetime.abort();
}

export default { render };
