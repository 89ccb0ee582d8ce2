// The pictures of the attention map. Blue is attention, or more of it; orange is less.

const MORE = [47, 125, 225];
const LESS = [232, 113, 10];
const tint = (share) => `rgb(${(share < 0 ? LESS : MORE).join(" ")} / ${Math.min(1, Math.abs(share)).toFixed(2)})`;
const strongest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0) || 1;
const signed = (share, mode) => (mode === "difference" && share > 0 ? "+" : "") + percent(share);
const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}

/** The matrix. Its values are square roots of shares of `frame.scale`, in 127ths. */
function matrix(scene, frame, zoom) {
  const [rows, columns] = frame.shape;
  const [top, left, tall, wide] = frame.window;
  const values = new Int8Array(frame.picture.buffer, frame.picture.byteOffset, frame.picture.byteLength);
  const canvas = h("canvas.matrix", { width: columns, height: rows, role: "img", "aria-label": "Attention from each query to each key" });
  const pixels = new ImageData(columns || 1, rows);
  values.forEach((value, at) => pixels.data.set([...(value < 0 ? LESS : MORE), Math.abs(value) * 2], at * 4));
  canvas.getContext("2d").putImageData(pixels, 0, 0);

  const tokens = frame.view === "tokens";
  const cross = scene.kinds[frame.layer] === "cross";
  const word = (token) => scene.words[scene.owner[token]].replaceAll("\n", "↵").trim() || "·";
  const tokenAt = (cell, cells, start, size) => start + Math.floor((cell * size) / cells);
  const query = (row) => (!tokens ? ["answer position", ...scene.entities][row] : cross ? `answer token ${top + row + 1}` : word(tokenAt(row, rows, top, tall)));
  const key = (column) => (tokens ? word(tokenAt(column, columns, left, wide)) : scene.entities[column]);
  const labels = (kind, cells, name) => cells <= 48 && h(`div.labels.${kind}`, null, Array.from({ length: cells }, (_, at) => h("span", { title: name(at) }, name(at))));
  const hint = tokens ? `Queries ${top + 1}–${top + tall} down, keys ${left + 1}–${left + wide} across. Click to zoom ${frame.zoom ? "out" : "in"}.` : "Queries down, keys across.";
  const reading = h("div.quiet.reading-line", null, `${hint} Full colour is ${percent(frame.scale)}.`);
  const cell = (event) => [event.offsetY / canvas.clientHeight, event.offsetX / canvas.clientWidth].map((share, axis) => Math.max(0, Math.min(frame.shape[axis] - 1, Math.floor(share * frame.shape[axis]))));
  const resting = reading.textContent;
  canvas.onmouseleave = () => (reading.textContent = resting);
  canvas.onmousemove = (event) => {
    const [row, column] = cell(event);
    const root = values[row * columns + column] / 127;
    reading.textContent = `${query(row)} → ${key(column)}: ${Math.abs(root) === 1 ? "at least " : ""}${signed(root * Math.abs(root) * frame.scale, frame.mode)}`;
  };
  canvas.onclick = (event) => {
    const [row, column] = cell(event);
    if (tokens) zoom(frame.zoom ? null : [tokenAt(row, rows, top, tall) - 20, tokenAt(column, columns, left, wide) - 20, 40]);
  };
  canvas.style.aspectRatio = rows < 16 ? `${16} / ${rows}` : "1";
  return h("div", null, h("div.axes", null, labels("down", rows, query) || h("span"), canvas, h("span"), labels("across", columns, key)), reading);
}

/** Every head, with layers across. A head whose bias is off is crossed out. */
function overview(frame, pick) {
  const most = strongest(frame.overview.flat());
  const cells = frame.overview.flatMap((heads, layer) =>
    heads.map((share, head) => {
      const title = `layer ${layer}, head ${head}: ${signed(share, frame.mode)}`;
      const current = layer === frame.layer && head === frame.head && "true";
      return h("span.head", { title, "aria-current": current, style: `background:${tint(share / most)}`, onclick: () => pick(layer, head) }, !frame.gains[layer][head] && "×");
    }),
  );
  const style = `grid-template-rows:repeat(${frame.overview[0].length},${frame.overview[0].length > 16 ? 8 : 13}px)`;
  return h("div.heads", { style, role: "img", "aria-label": "Attention on the answer in every head" }, cells);
}

/** The part of the graph that the question reaches. An edge is as thick as the attention on its sentence. */
function graph(scene, frame) {
  const [WIDE, BOX, HIGH] = [210, 118, 30];
  const places = new Map();
  const onward = (entity) => scene.edges.filter((edge) => edge[0] === entity).map((edge) => scene.nodes.find((node) => node[0] === edge[2]));
  let row = 0;
  function place([entity, column, answer]) {
    places.set(entity, { x: column * WIDE + 2, y: row * HIGH + 18, answer });
    const first = row;
    for (const node of onward(entity)) if (node && node[1] > column && !places.has(node[0])) place(node);
    if (row === first) row++;
  }
  for (const node of scene.nodes) if (!places.has(node[0])) place(node);
  const most = strongest(frame.hops);
  const edges = scene.edges.map(([subject, relation, object], at) => {
    const [from, to, share] = [places.get(subject), places.get(object), frame.hops[at]];
    if (!from || !to) return null;
    const strong = Math.abs(share) > most / 5;
    const d = `M${from.x + BOX},${from.y}C${from.x + BOX + 18},${from.y} ${from.x + BOX + 4},${to.y} ${Math.min(to.x, from.x + BOX + 26)},${to.y}H${to.x}`;
    const label = svg("text", { x: to.x - 4, y: to.y - 6, "text-anchor": "end", class: strong ? "wb-strong" : "wb-faint" }, strong ? `${clipped(relation, 8)} ${Math.round(share * 100)}%` : clipped(relation, 13));
    const line = svg("path", { d, fill: "none", stroke: strong ? tint(Math.sign(share)) : "#8a8f98", "stroke-width": 0.7 + (5 * Math.abs(share)) / most, "stroke-dasharray": strong && share < 0 ? "5 3" : "none" });
    return svg("g", { class: "wb-hop" }, svg("title", {}, `${subject} · ${relation} · ${object}: ${signed(share, frame.mode)}`), line, label);
  });
  const nodes = [...places].map(([entity, { x, y, answer }]) =>
    svg("g", { class: answer ? "wb-entity wb-answer-entity" : "wb-entity" }, svg("title", {}, entity), svg("rect", { x, y: y - 10, width: BOX, height: 20, rx: 5 }), svg("text", { x: x + 6, y: y + 4 }, clipped(entity, /[\u4e00-\u9fff]/.test(entity) ? 10 : 18))),
  );
  const width = Math.max(0, ...[...places.values()].map(({ x }) => x)) + BOX + 4;
  return svg("svg", { viewBox: `0 0 ${width} ${row * HIGH + 6}`, style: `max-width:${width * 1.15}px;min-width:${width * 0.7}px`, role: "img", "aria-label": "The graph, with the attention on each hop" }, edges, nodes);
}
