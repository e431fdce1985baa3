// The map of all the vectors, and the pictures of the points that are selected.

import { $, ask, count, fillSelect, make, trouble, turns, waitFor } from "./common.js";
import { about, card, COLOURS, counted, go, note, place, query, shown, title } from "./page.js";

const MOST_PICTURES = 48;
const MARGIN_PX = 16;
const NEAR_PX = 10;
// Corners of each shape, and its turn. Shape changes with colour, so neither is relied on alone.
const SHAPES = [[16, 0], [4, 1 / 8], [3, -1 / 4], [4, 0], [3, 1 / 4]];
const [turn, galleryTurn] = [turns(), turns()];
const canvas = $("points");
let layout, colouring, dragged;
let selected = new Set();

function mark(pen, subgroup, x, y, radius) {
  const [corners, start] = SHAPES[subgroup % SHAPES.length];
  const reach = corners > 4 ? radius : radius * 1.3;
  pen.fillStyle = colouring.names[subgroup] ? COLOURS[subgroup % COLOURS.length] : "#ccc";
  pen.beginPath();
  for (let corner = 0; corner < corners; corner++) {
    const angle = 2 * Math.PI * (start + corner / corners);
    pen.lineTo(x + reach * Math.cos(angle), y + reach * Math.sin(angle));
  }
  pen.fill();
}

function positions() {
  const [width, height] = [canvas.clientWidth - 2 * MARGIN_PX, canvas.clientHeight - 2 * MARGIN_PX];
  return layout.places.map(([x, y]) => [MARGIN_PX + x * width, MARGIN_PX + y * height]);
}

function draw() {
  if (!colouring || $("set").hidden) return;
  [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((side) => side * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const radius = Math.min(Math.max(120 / Math.sqrt(layout.files.length), 1.5), 6);
  positions().forEach(([x, y], point) => {
    pen.globalAlpha = !selected.size ? 0.8 : selected.has(point) ? 1 : 0.2;
    mark(pen, colouring.places[layout.files[point]], x, y, radius);
  });
  pen.globalAlpha = 1;
  if (dragged) pen.strokeRect(...dragged.from, dragged.to[0] - dragged.from[0], dragged.to[1] - dragged.from[1]);
}

// A selection is a `box` of two corners in the layout, or one `name` among the subgroups of a column.
async function pointsOf({ box, by, name }) {
  const all = [...layout.files.keys()];
  if (box) return all.filter((point) => layout.places[point].every((at, axis) => at >= box[0][axis] && at <= box[1][axis]));
  if (!by) return [];
  const { names, places } = by === $("colour").value ? colouring : await ask(`colours?${query({ by })}`);
  return names ? all.filter((point) => names[places[layout.files[point]]] === name) : [];
}

async function select(selection) {
  const current = galleryTurn();
  note({ selection });
  const points = await pointsOf(selection ?? {});
  if (!current()) return;
  selected = new Set(points);
  draw();
  // The points come in a shuffled order, so the first are a fair sample.
  const files = points.slice(0, MOST_PICTURES).map((point) => layout.files[point]);
  const { cards = [] } = await ask(`cards?files=${files}&${query()}`);
  if (!current()) return;
  const part = points.length > files.length ? `${files.length} of ` : "";
  $("selected").textContent = points.length ? part + counted(points.length, "file") : "Drag over points, or pick a colour, to see their pictures";
  $("gallery").replaceChildren(...cards.map(card));
}

function drawLegend() {
  const by = $("colour").value;
  const sizes = colouring.names.map(() => 0);
  for (const file of layout.files) sizes[colouring.places[file]]++;
  $("set-legend").replaceChildren(...colouring.names.flatMap((name, subgroup) => {
    const key = make("canvas", { width: 14, height: 14 });
    mark(key.getContext("2d"), subgroup, 7, 7, 5);
    const size = make("span", { className: "muted" }, ` ${count(sizes[subgroup])}`);
    return sizes[subgroup] ? make("button", { onclick: () => select({ by, name }) }, key, shown(name, by) || "(blank)", size) : [];
  }));
}

export async function showSet() {
  const current = turn();
  const wanted = () => current() && !$("set").hidden;
  const { colour = about.labelled ? about.verdict[0] : "predicted" } = place();
  fillSelect($("colour"), about.levels.file.columns.map((column) => [column, title(column)]), colour);
  const found = layout ?? (await waitFor("layout", wanted, (doing) => ($("set-status").textContent = doing)));
  if (!found) return;
  $("set-status").textContent = found.problem ? "" : "t-SNE: near points look alike to the network. Distances between clusters mean little.";
  const colours = found.problem ? found : await ask(`colours?${query({ by: colour })}`);
  if (!wanted()) return;
  if (colours.problem) return trouble(colours.problem);
  [layout, colouring] = [found, colours];
  drawLegend();
  select(place().selection);
}

$("colour").onchange = ({ target }) => go({ colour: target.value }, true);
new ResizeObserver(draw).observe(canvas);
canvas.onpointerdown = ({ offsetX, offsetY, pointerId }) => {
  canvas.setPointerCapture(pointerId);
  dragged = colouring && { from: [offsetX, offsetY], to: [offsetX, offsetY] };
};
canvas.onpointermove = ({ offsetX, offsetY }) => {
  if (!dragged) return;
  dragged.to = [offsetX, offsetY];
  draw();
};
canvas.onpointerup = () => {
  if (!dragged) return;
  const { from, to } = dragged;
  // A click takes the points around it.
  const slack = Math.hypot(to[0] - from[0], to[1] - from[1]) < NEAR_PX ? NEAR_PX : 0;
  const sides = [canvas.clientWidth, canvas.clientHeight];
  const corner = (end, more) => sides.map((side, axis) => +((end(from[axis], to[axis]) + more - MARGIN_PX) / (side - 2 * MARGIN_PX)).toFixed(4));
  dragged = null;
  select({ box: [corner(Math.min, -slack), corner(Math.max, slack)] });
};
