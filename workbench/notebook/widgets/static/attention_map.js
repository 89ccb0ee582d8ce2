// The attention map: its controls, and the frame that the kernel sends for the selected head.

/** Shows what the model answers, and how likely it finds the expected answer. */
function runSummary(label, [modelAnswer, probability], expected) {
  return h(
    "div.pass",
    null,
    h("div.quiet", null, `${label}, it answers “${modelAnswer}”`),
    h("span.reading", null, percent(probability)),
    h("span.quiet", null, ` probability of “${expected}”`),
  );
}

/** Colours each word of the prompt by its attention, and scrolls to the strongest. The first word is left out of the scale. */
function colourWords(container, words, frame) {
  const scale = largestMagnitude(frame.focus.slice(1));
  words.forEach((word, index) => {
    const share = frame.focus[index];
    const strength = Math.sqrt(Math.min(1, Math.abs(share) / scale));
    word.style.background = Math.abs(share) > scale / 100 ? tint(0.7 * Math.sign(share) * strength) : "";
    word.title = signedPercent(share, frame.mode);
  });
  const strongest = words[frame.focus.findIndex((share, index) => index > 0 && Math.abs(share) === scale)];
  if (!strongest) return;
  requestAnimationFrame(() => {
    container.scrollTop = strongest.offsetTop - container.clientHeight / 2;
  });
}

function render({ model, el }) {
  const lifetime = new AbortController();
  const scene = model.get("scene");

  // The user's choices are first unsent, then sent, and at last part of the frame that the kernel returns.
  let unsentSelection = {};
  let sentSelection = {};
  let biasChanges = {};
  function selection() {
    const { layer, head, mode, view, zoom } = model.get("frame");
    return { layer, head, mode, view, zoom, ...sentSelection, ...unsentSelection };
  }
  function send() {
    const busyText = Object.keys(biasChanges).length ? "Running the model …" : "";
    request(model, { do: "show", selection: selection(), ...biasChanges }, busyText);
    sentSelection = { ...sentSelection, ...unsentSelection };
    unsentSelection = {};
    biasChanges = {};
  }
  listen(
    model,
    "change:frame",
    () => {
      sentSelection = {};
    },
    lifetime.signal,
  );
  const update = throttled(model, send, lifetime.signal);
  function select(change) {
    Object.assign(unsentSelection, change);
    update();
  }

  function picker(name, label, options) {
    const isNumeric = typeof options[0][0] === "number";
    return dropdown(label, options, ({ target }) =>
      select({ [name]: isNumeric ? Number(target.value) : target.value }),
    );
  }
  const hasCrossAttention = scene.kinds.includes("cross");
  const layers = scene.kinds.map((kind, layer) => [
    layer,
    hasCrossAttention ? `layer ${layer} (${kind})` : `layer ${layer}`,
  ]);
  const heads = Array.from({ length: scene.heads }, (_, head) => [head, `head ${head}`]);
  const pickers = {
    layer: picker("layer", "Layer", layers),
    head: picker("head", "Head", heads),
    mode: picker("mode", "Show", [
      ["before", "without the bias"],
      ["after", "with the bias"],
      ["difference", "difference"],
    ]),
    view: picker("view", "View", [
      ["tokens", "tokens"],
      ["entities", "entities"],
    ]),
  };
  const headSwitch = h("input", { type: "checkbox" });
  headSwitch.onchange = () => {
    const { layer, head } = selection();
    biasChanges.toggled ??= [];
    biasChanges.toggled.push([layer, head]);
    update();
  };
  const initial = model.get("frame").strength;
  const strength = h("input.slider", {
    type: "range",
    min: Math.min(0, initial),
    max: Math.max(2, 3 * initial),
    step: 0.05,
    value: initial,
    "aria-label": "Strength",
  });
  const reading = h("output");
  strength.oninput = () => {
    biasChanges.strength = Number(strength.value);
    reading.textContent = biasChanges.strength.toFixed(2);
    update();
  };

  const words = scene.words.map((word) => h("span", null, word));
  const prompt = h(
    "div.text",
    { tabindex: 0, role: "group", "aria-label": "The prompt, coloured by attention" },
    words,
  );
  const slots = { runs: h("div"), heads: h("div"), matrix: h("div"), graph: h("div") };
  function draw() {
    const frame = model.get("frame");
    for (const [name, element] of Object.entries(pickers)) element.value = selection()[name];
    headSwitch.checked = frame.gains[frame.layer][frame.head];
    if (document.activeElement !== strength) strength.value = frame.strength;
    reading.textContent = Number(strength.value).toFixed(2);
    const [before, after] = frame.passes;
    slots.runs.replaceChildren(
      h(
        "div.columns",
        null,
        runSummary("Without the bias", before, scene.answer),
        runSummary("With the bias", after, scene.answer),
      ),
    );
    slots.heads.replaceChildren(headOverview(frame, (layer, head) => select({ layer, head })));
    slots.matrix.replaceChildren(attentionMatrix(scene, frame, (zoom) => select({ zoom })));
    slots.graph.replaceChildren(h("div.graph", { tabindex: 0 }, factGraph(scene, frame)));
    colourWords(prompt, words, frame);
    root.dataset.shown = `${frame.layer} ${frame.head} ${frame.mode} ${frame.view}`;
  }

  const notes = [];
  if (scene.hidden > 0) notes.push(`${scene.hidden} facts are further from the question, and are not drawn.`);
  if (scene.unlinked.length > 0) notes.push(`Not found in the text: ${scene.unlinked.join("; ")}`);
  const legend =
    "Each column is a layer and each cell a head; click one to see it. Blue is more attention, orange is less, and × marks a head with the bias off.";
  const [style, root] = widgetBox(
    model,
    "attention",
    h("div.top.asked", null, h("div.question", { dir: "auto" }, scene.question)),
    h(
      "div.panel.stack",
      null,
      slots.runs,
      h(
        "div.row",
        null,
        Object.values(pickers),
        h("label", null, headSwitch, " bias on in this head"),
        h("label.row.gap", null, "Strength", strength, reading),
      ),
      section("All heads: attention on the answer", slots.heads, h("div.quiet", null, legend)),
      h(
        "div.sides",
        null,
        section("This head", slots.matrix),
        h(
          "div.stack",
          null,
          section(
            "Attention on each fact",
            slots.graph,
            notes.map((note) => h("div.quiet", null, note)),
          ),
          section("Where the model looks when it answers", prompt),
        ),
      ),
    ),
    h("div.row.bottom", null, statusLine(model, lifetime.signal)),
  );
  el.append(style, root);
  listen(model, "change:frame", draw, lifetime.signal);
  draw();
  return () => lifetime.abort();
}

export default { render };
