// The pictures of the attention map. Blue is attention, or more of it, and orange is less.

const BLUE = [47, 125, 225];
const ORANGE = [232, 113, 10];
const ZOOM_TOKENS = 40;
const MAX_AXIS_LABELS = 48;

const colourOf = (value) => (value < 0 ? ORANGE : BLUE);
/** Returns the CSS colour for a share between -1 and 1. */
const tint = (share) => `rgb(${colourOf(share).join(" ")} / ${Math.min(1, Math.abs(share)).toFixed(2)})`;
/** Returns the largest absolute value, or 1 if all are zero, so that it can be divided by. */
const largestMagnitude = (values) => values.reduce((largest, value) => Math.max(largest, Math.abs(value)), 0) || 1;
const signedPercent = (share, mode) => (mode === "difference" && share > 0 ? "+" : "") + percent(share);
const truncate = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}

/** Draws one head's matrix. Each byte of the picture is 127 times the square root of a share of `frame.scale`. */
function attentionMatrix(scene, frame, setZoom) {
  const [rows, columns] = frame.shape;
  const [top, left, height, width] = frame.window;
  const values = new Int8Array(frame.picture.buffer, frame.picture.byteOffset, frame.picture.byteLength);
  const canvas = h("canvas.matrix", {
    width: columns,
    height: rows,
    role: "img",
    "aria-label": "Attention from each query to each key",
  });
  const pixels = new ImageData(columns || 1, rows);
  values.forEach((value, index) => pixels.data.set([...colourOf(value), Math.abs(value) * 2], index * 4));
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  canvas.style.aspectRatio = rows < 16 ? `16 / ${rows}` : "1";

  const showsTokens = frame.view === "tokens";
  const wordOf = (token) => scene.words[scene.wordOfToken[token]].replaceAll("\n", "↵").trim() || "·";
  const rowToken = (row) => top + Math.floor((row * height) / rows);
  const columnToken = (column) => left + Math.floor((column * width) / columns);
  function rowLabel(row) {
    if (!showsTokens) return ["answer position", ...scene.entities][row];
    if (scene.kinds[frame.layer] === "cross") return `answer token ${top + row + 1}`;
    return wordOf(rowToken(row));
  }
  const columnLabel = (column) => (showsTokens ? wordOf(columnToken(column)) : scene.entities[column]);
  function axisLabels(direction, cells, labelOf) {
    if (cells > MAX_AXIS_LABELS) return null;
    const labels = Array.from({ length: cells }, (_, cell) => h("span", { title: labelOf(cell) }, labelOf(cell)));
    return h(`div.labels.${direction}`, null, labels);
  }

  let hint = "Each row (query) looks at the columns (keys).";
  if (showsTokens)
    hint = `Tokens ${top + 1}–${top + height} (rows) look at tokens ${left + 1}–${left + width} (columns). Click to zoom ${frame.zoom ? "out" : "in"}.`;
  hint += ` Full colour is ${percent(frame.scale)}.`;
  const caption = h("div.quiet.reading-line", null, hint);
  function cellUnder(event) {
    const cellAt = (share, cells) => Math.max(0, Math.min(cells - 1, Math.floor(share * cells)));
    return [cellAt(event.offsetY / canvas.clientHeight, rows), cellAt(event.offsetX / canvas.clientWidth, columns)];
  }
  canvas.onmouseleave = () => {
    caption.textContent = hint;
  };
  canvas.onmousemove = (event) => {
    const [row, column] = cellUnder(event);
    const root = values[row * columns + column] / 127;
    const attention = signedPercent(root * Math.abs(root) * frame.scale, frame.mode);
    const prefix = Math.abs(root) === 1 ? "at least " : "";
    caption.textContent = `${rowLabel(row)} → ${columnLabel(column)}: ${prefix}${attention}`;
  };
  canvas.onclick = (event) => {
    if (!showsTokens) return;
    const [row, column] = cellUnder(event);
    setZoom(frame.zoom ? null : [rowToken(row) - ZOOM_TOKENS / 2, columnToken(column) - ZOOM_TOKENS / 2, ZOOM_TOKENS]);
  };
  const axes = h(
    "div.axes",
    null,
    axisLabels("down", rows, rowLabel) ?? h("span"),
    canvas,
    h("span"),
    axisLabels("across", columns, columnLabel),
  );
  return h("div", null, axes, caption);
}

/** Draws a cell for every head, with a column for each layer. A head whose bias is off is crossed out. */
function headOverview(frame, selectHead) {
  const scale = largestMagnitude(frame.overview.flat());
  const cells = frame.overview.flatMap((heads, layer) =>
    heads.map((share, head) => {
      const isSelected = layer === frame.layer && head === frame.head;
      const attributes = {
        title: `layer ${layer}, head ${head}: ${signedPercent(share, frame.mode)}`,
        "aria-current": isSelected ? "true" : false,
        style: `background:${tint(share / scale)}`,
        onclick: () => selectHead(layer, head),
      };
      return h("span.head", attributes, frame.gains[layer][head] ? "" : "×");
    }),
  );
  const headCount = frame.overview[0].length;
  const style = `grid-template-rows:repeat(${headCount},${headCount > 16 ? 8 : 13}px)`;
  return h("div.heads", { style, role: "img", "aria-label": "Attention on the answer in every head" }, cells);
}

const COLUMN_WIDTH = 210;
const NODE_WIDTH = 118;
const ROW_HEIGHT = 30;

/** Places the graph's nodes depth first, so that a chain of facts lies in one row. */
function layOutGraph(scene) {
  const positions = new Map();
  const successors = (entity) =>
    scene.edges
      .filter(([subject]) => subject === entity)
      .map(([, , object]) => scene.nodes.find(([name]) => name === object));
  let rows = 0;
  function place([entity, column, isAnswer]) {
    positions.set(entity, { x: column * COLUMN_WIDTH + 2, y: rows * ROW_HEIGHT + 18, isAnswer });
    const firstRow = rows;
    for (const node of successors(entity).filter(Boolean)) {
      const [name, nextColumn] = node;
      if (nextColumn > column && !positions.has(name)) place(node);
    }
    if (rows === firstRow) rows++;
  }
  for (const node of scene.nodes) if (!positions.has(node[0])) place(node);
  return { positions, rows };
}

/** Draws the part of the graph that the question reaches. An edge is as thick as the attention on its sentence. */
function factGraph(scene, frame) {
  const { positions, rows } = layOutGraph(scene);
  const scale = largestMagnitude(frame.hops);
  const edges = scene.edges.map(([subject, relation, object], index) => {
    const from = positions.get(subject);
    const to = positions.get(object);
    if (!from || !to) return null;
    const share = frame.hops[index];
    const isStrong = Math.abs(share) > scale / 5;
    const start = from.x + NODE_WIDTH;
    const d = `M${start},${from.y}C${start + 18},${from.y} ${start + 4},${to.y} ${Math.min(to.x, start + 26)},${to.y}H${to.x}`;
    const text = isStrong ? `${truncate(relation, 8)} ${Math.round(share * 100)}%` : truncate(relation, 13);
    const label = svg(
      "text",
      { x: to.x - 4, y: to.y - 6, "text-anchor": "end", class: isStrong ? "wb-strong" : "wb-faint" },
      text,
    );
    const line = svg("path", {
      d,
      fill: "none",
      stroke: isStrong ? tint(Math.sign(share)) : "#8a8f98",
      "stroke-width": 0.7 + (5 * Math.abs(share)) / scale,
      "stroke-dasharray": isStrong && share < 0 ? "5 3" : "none",
    });
    const tooltip = svg("title", {}, `${subject} · ${relation} · ${object}: ${signedPercent(share, frame.mode)}`);
    return svg("g", { class: "wb-hop" }, tooltip, line, label);
  });
  const nodes = [...positions].map(([entity, { x, y, isAnswer }]) => {
    const isChinese = /[\u4e00-\u9fff]/.test(entity);
    const box = svg("rect", { x, y: y - 10, width: NODE_WIDTH, height: 20, rx: 5 });
    const label = svg("text", { x: x + 6, y: y + 4 }, truncate(entity, isChinese ? 10 : 18));
    return svg(
      "g",
      { class: isAnswer ? "wb-entity wb-answer-entity" : "wb-entity" },
      svg("title", {}, entity),
      box,
      label,
    );
  });
  const width = Math.max(0, ...[...positions.values()].map(({ x }) => x)) + NODE_WIDTH + 4;
  return svg(
    "svg",
    {
      viewBox: `0 0 ${width} ${rows * ROW_HEIGHT + 6}`,
      style: `max-width:${width * 1.15}px;min-width:${width * 0.7}px`,
      role: "img",
      "aria-label": "The graph, with the attention on each fact",
    },
    edges,
    nodes,
  );
}
