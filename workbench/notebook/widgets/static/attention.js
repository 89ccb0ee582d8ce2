// The attention map: controls, and what the kernel sends for the chosen head.

function render({ model, el }) {
  const life = new AbortController();
  const scene = model.get("scene");
  const chosen = ({ layer, head, mode, view, zoom }) => ({ layer, head, mode, view, zoom });
  let wishes = {};
  let sent = {};
  let changes = {};
  const wanted = () => ({ ...chosen(model.get("frame")), ...sent, ...wishes });
  const send = () => {
    request(model, { do: "show", choice: wanted(), ...changes }, Object.keys(changes).length ? "Running the model …" : "");
    [sent, wishes, changes] = [{ ...sent, ...wishes }, {}, {}];
  };
  listen(model, "change:frame", () => (sent = {}), life.signal);
  const update = paced(model, send, life.signal);
  const choose = (wish) => (Object.assign(wishes, wish), update());

  const picker = (name, label, options) => {
    const select = h("select", { "aria-label": label }, options.map(([value, text]) => h("option", { value }, text)));
    select.onchange = () => choose({ [name]: typeof options[0][0] === "number" ? Number(select.value) : select.value });
    return select;
  };
  const pickers = {
    layer: picker("layer", "Layer", scene.kinds.map((kind, at) => [at, `layer ${at}${scene.kinds.includes("cross") ? ` (${kind})` : ""}`])),
    head: picker("head", "Head", Array.from({ length: scene.heads }, (_, at) => [at, `head ${at}`])),
    mode: picker("mode", "Show", ["before", "after", "difference"].map((mode) => [mode, mode])),
    view: picker("view", "View", ["tokens", "entities"].map((view) => [view, view])),
  };
  const on = h("input", { type: "checkbox" });
  on.onchange = () => ((changes.toggled ??= []).push([wanted().layer, wanted().head]), update());
  const start = model.get("frame").strength;
  const strength = h("input.slider", { type: "range", min: Math.min(0, start), max: Math.max(2, 3 * start), step: 0.05, value: start, "aria-label": "Strength" });
  const reading = h("output");
  strength.oninput = () => ((changes.strength = Number(strength.value)), (reading.textContent = changes.strength.toFixed(2)), update());

  const words = scene.words.map((word) => h("span", null, word));
  const parts = Object.fromEntries(["passes", "heads", "matrix", "graph"].map((name) => [name, h("div")]));
  const text = h("div.text", { tabindex: 0, role: "group", "aria-label": "The prompt, coloured by attention" }, words);
  const titled = (title, ...content) => h("div", null, h("div.heading", null, title), ...content);
  function draw() {
    const frame = model.get("frame");
    for (const [name, select] of Object.entries(pickers)) select.value = wanted()[name];
    on.checked = frame.gains[frame.layer][frame.head];
    if (document.activeElement !== strength) strength.value = frame.strength;
    reading.textContent = Number(strength.value).toFixed(2);
    const pass = (label, [said, share]) => h("div.pass", null, h("div.quiet", null, `${label}, it answers “${said}”`), h("span.reading", null, percent(share)), h("span.quiet", null, ` for “${scene.answer}”`));
    parts.passes.replaceChildren(h("div.columns", null, pass("Before", frame.passes[0]), pass("After", frame.passes[1])));
    parts.heads.replaceChildren(overview(frame, (layer, head) => choose({ layer, head })));
    parts.matrix.replaceChildren(matrix(scene, frame, (zoom) => choose({ zoom })));
    parts.graph.replaceChildren(h("div.graph", { tabindex: 0 }, graph(scene, frame)));
    const most = strongest(frame.focus.slice(1));
    words.forEach((word, at) => {
      const share = frame.focus[at];
      word.style.background = Math.abs(share) > most / 100 ? tint(0.7 * Math.sign(share) * Math.sqrt(Math.min(1, Math.abs(share) / most))) : "";
      word.title = signed(share, frame.mode);
    });
    const brightest = words[frame.focus.findIndex((share, at) => at && Math.abs(share) === most)];
    requestAnimationFrame(() => brightest && (text.scrollTop = brightest.offsetTop - text.clientHeight / 2));
    root.dataset.shown = `${frame.layer} ${frame.head} ${frame.mode} ${frame.view}`;
  }

  const notes = [scene.hidden > 0 && `${scene.hidden} facts are further off, and not drawn.`, scene.unlinked.length > 0 && `Not found in the text: ${scene.unlinked.join("; ")}`];
  const [style, root] = frame(
    model,
    "attention",
    h("div.top.asked", null, h("div.question", { dir: "auto" }, scene.question)),
    h(
      "div.panel.stack",
      null,
      parts.passes,
      h("div.row", null, Object.values(pickers), h("label", null, on, " bias on in this head"), h("label.row.gap", null, "Strength", strength, reading)),
      titled("All heads: attention on the answer", parts.heads, h("div.quiet", null, "Layers across, heads down. Blue is attention, or more of it; orange is less; × is a head with the bias off.")),
      h(
        "div.sides",
        null,
        titled("This head", parts.matrix),
        h("div.stack", null, titled("Attention on each hop", parts.graph, ...notes.filter(Boolean).map((note) => h("div.quiet", null, note))), titled("Where the answer position looks", text)),
      ),
    ),
    h("div.row.bottom", null, statusLine(model, life.signal)),
  );
  el.append(style, root);
  listen(model, "change:frame", draw, life.signal);
  draw();
  return () => life.abort();
}

export default { render };
