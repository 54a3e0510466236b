"use strict";

/** Children that are strings become text nodes, so nothing from a kernel is ever read as markup. */
function make(tag, attributes, ...children) {
  const isDrawn = ["svg", "rect", "line", "polyline", "circle", "text"].includes(tag);
  const node = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child !== null && child !== false));
  return node;
}

const tip = document.body.appendChild(make("div", { id: "tip", hidden: "" }));

function onHover(node, textAt) {
  node.addEventListener("pointermove", (event) => {
    tip.textContent = textAt(event);
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${event.clientY + 16}px`;
  });
  node.addEventListener("pointerleave", () => (tip.hidden = true));
  return node;
}

/** The owner of an element, and how many threads hold it. */
function holderOf(layout, at) {
  const holder = { copies: 1 };
  for (const level of ["registers", "lanes", "warps", "blocks"]) {
    let weight = 1;
    holder[level] = 0;
    for (const { extent, axis, step } of layout[level]) {
      if (axis === null) holder.copies *= extent;
      else holder[level] += (Math.floor(at[axis] / step) % extent) * weight;
      weight *= extent;
    }
  }
  return holder;
}

/** A hue for each warp, and a shade for each lane. */
const colourOf = ({ lanes, warps, blocks }) =>
  `hsl(${(210 + 137.5 * warps + 53 * blocks) % 360} 65% ${44 + 11 * (lanes % 4) + 5 * ((lanes >> 2) % 2)}%)`;

function layoutPicture(layout) {
  const count = layout.shape.reduce((a, b) => a * b, 1);
  const rowLength = layout.shape.findLast((extent) => extent > 1) ?? 1;
  const columns = Math.min(rowLength, rowLength > 256 ? 128 : 256), linesInRow = Math.ceil(rowLength / columns);
  const lines = (count / rowLength) * linesInRow;
  const cell = Math.max(2, Math.min(16, Math.floor(430 / columns), Math.floor(400 / lines)));
  const elementAt = (line, column) => {
    const along = (line % linesInRow) * columns + column;
    if (along >= rowLength || line >= lines || column >= columns) return null;
    let rest = Math.floor(line / linesInRow) * rowLength + along;
    const at = layout.shape.map(() => 0);
    for (let axis = at.length - 1; axis >= 0; rest = Math.floor(rest / layout.shape[axis--])) at[axis] = rest % layout.shape[axis];
    return at;
  };
  const height = lines <= 4 ? 16 : cell, gap = cell >= 6 ? 1 : 0;
  const canvas = make("canvas", { width: columns * cell, height: lines * height, role: "img", "aria-label": layout.text });
  const pen = canvas.getContext("2d");
  for (let line = 0; line < lines; ++line) {
    for (let column = 0, at; (at = elementAt(line, column)); ++column) {
      pen.fillStyle = colourOf(holderOf(layout, at));
      pen.fillRect(column * cell, line * height, cell - gap, height - gap);
    }
  }
  return onHover(canvas, (event) => {
    const index = (offset, extent, cells) => Math.max(0, Math.floor((offset / extent) * cells));
    const at = elementAt(index(event.offsetY, canvas.clientHeight, lines), index(event.offsetX, canvas.clientWidth, columns));
    if (!at) return "";
    const { registers, lanes, warps, blocks, copies } = holderOf(layout, at);
    return `[${at}]: thread ${32 * warps + lanes}, register ${registers}\nlane ${lanes} of warp ${warps}` +
      (layout.blocks.length ? ` in block ${blocks}` : "") + (copies > 1 ? `\n${copies - 1} more threads hold a copy` : "");
  });
}

/** The sectors that one request touches, each filled as far as it is wanted; or the words that it wants of each bank. */
function requestPicture({ bytes, addresses }, isShared) {
  const unit = isShared ? 4 : 32, wanted = new Map();
  for (const address of new Set(addresses.filter((each) => each !== null))) {
    for (let byte = address; byte < address + bytes; ++byte) wanted.set(Math.floor(byte / unit), (wanted.get(Math.floor(byte / unit)) ?? 0) + 1);
  }
  const words = Array(32).fill(0);
  for (const word of wanted.keys()) ++words[word % 32];
  const most = Math.max(...words), fills = isShared ? words.map((each) => each / most) : [...wanted.values()].map((each) => each / unit);
  const bars = fills.map((fill, i) => [
    make("rect", { x: 7 * i, width: 6, height: 18, fill: "var(--line)" }),
    make("rect", { x: 7 * i, y: 18 * (1 - fill), width: 6, height: 18 * fill, fill: "var(--link)" }),
  ]);
  const text = isShared ? `${wanted.size} words, at most ${most} in one bank` : `${wanted.size} sectors`;
  return onHover(make("svg", { width: 7 * Math.max(32, fills.length), height: 18, role: "img", "aria-label": text }, bars), () => text);
}

function rooflinePicture({ bytes, operations, peak_bytes, peak_operations }) {
  const [low, high, left, right, top, bottom] = [1 / 16, 4096, 46, 410, 14, 170];
  const clamp = (value) => Math.min(Math.max(value || low, low), high), ridge = peak_operations / peak_bytes;
  const x = (intensity) => left + ((right - left) * Math.log(intensity / low)) / Math.log(high / low);
  const y = (intensity) => top + ((bottom - top) * Math.log(ridge / Math.min(intensity, ridge))) / Math.log(ridge / low);
  const own = clamp(operations / bytes), label = (at, text) => make("text", at, text);
  return make("svg", { width: 420, height: 205, viewBox: "0 0 420 205", role: "img", "aria-label": "roofline" },
    make("polyline", { points: `${left},${top} ${left},${bottom} ${right},${bottom}`, fill: "none", stroke: "var(--line)" }),
    make("polyline", { points: [low, ridge, high].map((each) => `${x(each)},${y(each)}`).join(" "), fill: "none", stroke: "var(--faint)", "stroke-width": 2 }),
    make("circle", { cx: x(own), cy: y(own), r: 5, fill: "var(--link)" }),
    [0.1, 1, 10, 100, 1000].map((each) => label({ x: x(each), y: bottom + 14, "text-anchor": "middle" }, `${each}`)),
    label({ x: (left + right) / 2, y: bottom + 30, "text-anchor": "middle" }, "operations for each byte"),
    label({ x: right, y: top + 20, "text-anchor": "end" }, `${(peak_operations / 1e12).toFixed(0)} TFLOP/s`),
    label({ x: x(Math.sqrt(low * ridge)) + 12, y: y(Math.sqrt(low * ridge)) + 12 }, `${(peak_bytes / 1e12).toFixed(2)} TB/s`),
    label({ transform: `translate(${left - 10} ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, "best possible rate"));
}
