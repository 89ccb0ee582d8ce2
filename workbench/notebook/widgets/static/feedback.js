// Two buttons under a cached answer.

function render({ model, el }) {
  const life = new AbortController();
  const rate = (right) => () => request(model, { do: "rate", right }, "Saving …");
  const buttons = [button("✓ Right", rate(true)), button("✗ Wrong", rate(false))];
  const follow = () => buttons.forEach((one) => (one.hidden = model.get("status").kind === "done"));
  listen(model, "change:status", follow, life.signal);
  follow();
  el.append(h("div.widget.row.feedback", { role: "group", "aria-label": "Was this answer right?" }, buttons, statusLine(model, life.signal)));
  return () => life.abort();
}

export default { render };
