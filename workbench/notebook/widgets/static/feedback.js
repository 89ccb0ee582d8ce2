// The Right and Wrong buttons under a cached answer.

function render({ model, el }) {
  const lifetime = new AbortController();
  const rate = (right) => request(model, { do: "rate", right }, "Saving …");
  const controls = [
    h("span", null, "Does this answer fit your question?"),
    button("✓ Right", () => rate(true)),
    button("✗ Wrong", () => rate(false)),
  ];
  function hideOnceRated() {
    for (const control of controls) control.hidden = model.get("status").kind === "done";
  }
  listen(model, "change:status", hideOnceRated, lifetime.signal);
  hideOnceRated();
  el.append(
    h(
      "div.widget.row.feedback",
      { role: "group", "aria-label": "Rate this answer" },
      controls,
      statusLine(model, lifetime.signal),
    ),
  );
  return () => lifetime.abort();
}

export default { render };
