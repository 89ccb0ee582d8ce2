// A chart and nothing else.

function render({ model, el }) {
  const life = new AbortController();
  const plot = chart(model, model.get("figure"), "Accuracy under each condition, by hop count", life.signal, { displayModeBar: false });
  el.append(...frame(model, "figure", h("div.panel", null, plot)));
  return () => life.abort();
}

export default { render };
