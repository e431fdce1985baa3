// One case: its images, what the model saw in them, and the keys that step through them.

import { $, about, address, ask, atCase, card, count, counted, fillSelect, go, isWrong, make, note, picture, place, query, shown, title, trouble, turns, waitFor } from "./page.js";
import { saveMark, showMark } from "./review.js";
import { clear, fade, map, open, paint, point } from "./zoomable.js";

const STRIP = 40;
const PAN_PX = 150;
const [caseTurn, fileTurn, tileTurn] = [turns(), turns(), turns()];
let one, file, tiles, layerTitle, lastOpacity;

const layer = () => tiles.layers.find(({ title }) => title === layerTitle) ?? tiles.layers[0];
const muted = (text) => make("p", { className: "muted" }, text);

async function showTile(tile) {
  const current = tileTurn();
  const box = tiles.boxes[tile];
  const whole = tiles.boxes.length === 1;
  if (!whole) point(box);
  note({ tile });
  const scores = tiles.layers.map(({ title, values, names }) => `${title}: ${names ? names[values[tile]] : values[tile].toFixed(3)}`);
  const status = muted("");
  $("tile").replaceChildren(whole ? "" : make("div", {}, make("h2", {}, `Tile at x ${box[0]}, y ${box[1]}`), scores.map((text) => make("div", {}, text))), status);
  const slowly = async (what) => {
    const found = await waitFor(`${what}/${file.file}/${tile}?box=${box}`, current, (doing) => (status.textContent = doing));
    if (found) status.textContent = found.problem ?? found.note ?? "";
    return found;
  };
  const heat = await slowly("grad-cam");
  if (!heat || heat.problem) return;
  if (heat.picture) {
    const called = tiles.layers.find(({ names }) => names);
    const figure = (image, caption) => make("figure", {}, image, make("figcaption", {}, caption));
    status.before(make("div", { className: "gallery pair" },
      figure(picture(file.file, box), whole ? "The image" : "The tile"),
      figure(make("img", { src: heat.picture, alt: "" }), `Grad-CAM${called ? ` for ${called.names[called.values[tile]]}` : ""}: yellow weighs most`)));
  }
  const { similar } = (await slowly("similar")) ?? {};
  if (similar) status.before(make("h2", {}, "Most similar in training"), make("div", { className: "gallery" }, similar.map(card)));
}

function drawStrip() {
  const at = one.files.indexOf(file.file);
  const first = at - (at % STRIP);
  const jump = (to, text) => one.files[to] !== undefined && make("button", { onclick: () => step(to - at) }, text);
  const buttons = file.beside.map(({ file: number, name, call, pixels }) =>
    make("button", { id: `file-${number}`, ariaPressed: number === file.file, title: name, ariaLabel: `${name}: ${call}`, onclick: () => step(one.files.indexOf(number) - at) },
      pixels && picture(number), shown(call) || name.split("/").pop()));
  const focused = $("strip").contains(document.activeElement);
  $("strip").replaceChildren(...[jump(first - 1, "‹ Earlier"), ...buttons, jump(first + STRIP, "More ›")].filter(Boolean));
  $(`file-${file.file}`).scrollIntoView({ inline: "nearest", block: "nearest" });
  if (focused) $(`file-${file.file}`).focus();
}

function drawOtherLevel() {
  const byFile = place().level === "file";
  const link = $("other-level");
  link.hidden = byFile ? file.level === "file" : one.files.length < 2;
  link.href = address(byFile ? atCase(file.level, file.case, file.file) : atCase("file", file.file));
  link.textContent = byFile ? `Open its ${about.levels[file.level].nouns[0]}` : `Open this ${about.levels.file.nouns[0]} alone, to mark it`;
}

async function showFile(number) {
  const current = fileTurn();
  tileTurn();
  // At once, so that no case is ever shown with the last one's image.
  tiles = null;
  clear();
  $("tile").replaceChildren();
  $("through").textContent = "";
  $("image").classList.remove("picking");
  // It keeps its room, so that the image does not shift when the map arrives.
  $("overlay").style.visibility = "hidden";
  $("caution").hidden = true;
  const at = one.files.indexOf(number);
  const beside = one.files.slice(at - (at % STRIP)).slice(0, STRIP);
  const found = await ask(`file/${number}?beside=${beside}`);
  if (!current()) return;
  if (found.problem) return trouble(found.problem);
  file = found;
  $("strip").hidden = one.files.length < 2;
  $("caution").hidden = !file.caution;
  $("caution").textContent = file.caution ?? "";
  drawStrip();
  drawOtherLevel();
  if (file.size) open(number, file.size, file.microns, place().at);

  const scored = await waitFor(`tiles/${number}`, current, (doing) => ($("through").textContent = doing));
  if (!scored) return;
  $("through").textContent = scored.problem === file.caution ? (scored.through ?? "") : (scored.problem ?? scored.through);
  if (!scored.boxes?.length) return;
  tiles = scored;
  if (!file.size) open(null, [0, 1].map((axis) => tiles.boxes.reduce((most, box) => Math.max(most, box[axis] + box[axis + 2]), 0)), file.microns, place().at);
  if (tiles.boxes.length === 1) return showTile(0);
  $("overlay").style.visibility = "visible";
  $("image").classList.add("picking");
  fillSelect($("layer"), tiles.layers.map(({ title }) => [title, title]), layer().title);
  paint(tiles.boxes, layer());
  if (tiles.boxes[place().tile]) showTile(place().tile);
  else $("tile").append(muted("Click a tile, or press T, to see what lies behind its score."));
}

export async function showCase(arriving) {
  const current = caseTurn();
  const { level, case: number, threshold } = place();
  const found = await ask(`case/${level}/${number}?${query()}`);
  if (!current()) return;
  if (found.problem) return trouble(found.problem);
  one = found;
  const cells = new Map(one.cells);
  $("case-name").textContent = cells.get("name");
  if (arriving) $("case-name").focus();
  $("case-place").textContent = one.place ? `${count(one.place)} of ${counted(one.found, level)}` : "Not in the filtered list";
  $("previous").disabled = one.previous === null;
  $("next").disabled = one.next === null;
  const heading = (column) => (column === "predicted" && threshold != null ? `Call at ${threshold}, to explore` : title(column));
  $("verdict").replaceChildren(...about.verdict.filter((column) => cells.get(column)).map((column) =>
    make("div", { className: `card ${column === "predicted" && isWrong(cells) ? "wrong" : ""}` }, heading(column), make("b", {}, shown(cells.get(column))))));
  const chance = (name) => Number(cells.get(`p_${name}`) ?? 1 - cells.get(`p_${about.positive}`));
  $("uneven").hidden = threshold != null || !about.classes.some((name) => chance(name) > chance(cells.get("predicted")) && cells.get("predicted"));
  const facts = one.cells.filter(([column, cell]) => cell && !["name", "mark", ...about.verdict].includes(column));
  $("facts").replaceChildren(make("tbody", {}, facts.map(([column, cell]) => make("tr", {}, make("th", { scope: "row" }, title(column)), make("td", {}, shown(cell))))));
  $("strip").replaceChildren();
  $("other-level").hidden = true;
  showMark(level, number, one.mark, cells.get("label"));
  showFile(one.files.includes(place().file) ? place().file : one.files[0]);
}

export function leaveCase() {
  for (const turn of [caseTurn, fileTurn, tileTurn]) turn();
  one = tiles = null;
  return saveMark();
}

function step(by) {
  const number = one.files[one.files.indexOf(place().file ?? one.files[0]) + by];
  if (number === undefined) return;
  note({ file: number, tile: null, at: null });
  showFile(number);
}

function stepTile(by) {
  if (!tiles) return;
  const { values } = layer();
  const order = [...values.keys()].sort((a, b) => values[b] - values[a]);
  showTile(order[Math.min(Math.max(order.indexOf(place().tile) + by, 0), order.length - 1)]);
}

function toggleMap() {
  const opacity = $("opacity");
  [opacity.value, lastOpacity] = opacity.valueAsNumber ? [0, opacity.value] : [lastOpacity ?? opacity.defaultValue, null];
  fade();
}

const toCase = (which) => () => one?.[which] != null && go(atCase(place().level, one[which]), true);
const pan = (x, y) => () => map.panBy([x * PAN_PX, y * PAN_PX]);
const KEYS = {
  ArrowLeft: toCase("previous"), ArrowRight: toCase("next"), ArrowUp: () => step(-1), ArrowDown: () => step(1),
  "Shift ArrowLeft": pan(-1, 0), "Shift ArrowRight": pan(1, 0), "Shift ArrowUp": pan(0, -1), "Shift ArrowDown": pan(0, 1),
  "+": () => map.zoomIn(), "=": () => map.zoomIn(), "-": () => map.zoomOut(),
  t: () => stepTile(1), T: () => stepTile(-1), m: toggleMap, Escape: () => go({ view: "cases" }),
};

addEventListener("keydown", (event) => {
  if (!one || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select, textarea")) return event.key === "Escape" && $("case-name").focus();
  const action = (event.shiftKey && KEYS[`Shift ${event.key}`]) || KEYS[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});
// After a click on a control, an arrow key should step on, and not change what was just set.
$("case").addEventListener("click", ({ target, detail }) => {
  if (detail && target.closest("label:has(input)")) setTimeout(() => document.activeElement.matches("input") && $("case-name").focus());
});
$("previous").onclick = KEYS.ArrowLeft;
$("next").onclick = KEYS.ArrowRight;
$("opacity").oninput = fade;
$("layer").onchange = ({ target }) => {
  layerTitle = target.value;
  paint(tiles.boxes, layer());
};
map.on("moveend", () => one && note({ at: [Math.round(map.getCenter().lng), Math.round(map.getCenter().lat), map.getZoom()] }));
map.on("click", ({ latlng: { lng, lat } }) => {
  const tile = tiles?.boxes.findIndex(([x, y, width, height]) => lng >= x && lng < x + width && lat >= y && lat < y + height);
  if (tile >= 0) showTile(tile);
});
