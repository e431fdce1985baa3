// One case: its images, and what the model saw in them.

import { $, ask, count, fillSelect, make, trouble, turns, waitFor } from "./common.js";
import { bind, CASE, IMAGE, MAP, NOTHING, press, reach } from "./keys.js";
import { closeMark, showMark } from "./marking.js";
import { drawOutlines } from "./outlines.js";
import { about, address, atCase, card, counted, go, isWrong, note, picture, place, query, shown, title } from "./page.js";
import { clear, fade, fit, map, open, paint, point, zoomTo } from "./zoomable.js";

const STRIP = 40;
const PAN_PX = 150;
const [caseTurn, fileTurn, tileTurn] = [turns(), turns(), turns()];
let one, file, tiles, outlines, lastOpacity;

const layer = () => tiles.layers.find(({ title }) => title === place().layer) ?? tiles.layers[0];
const muted = (text) => make("p", { className: "muted" }, text);
const noun = (level) => about.levels[level].nouns[0];

async function showTile(tile, zoom = true) {
  const current = tileTurn();
  const box = tiles.boxes[tile];
  const whole = tiles.boxes.length === 1;
  if (!whole) point(box, zoom);
  $("to-tile").disabled = whole;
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

// Truth, call and score, with the cut-off under the score.
function verdict(cells) {
  const columns = about.verdict.filter((column) => column !== "cut_off" && cells.get(column));
  const cutOff = cells.get("cut_off") && make("span", {}, `${title("cut_off")} ${shown(cells.get("cut_off"), "cut_off")}`);
  return columns.map((column) => make("div", { className: `card ${column === "predicted" && isWrong(cells) ? "wrong" : ""}` },
    title(column), make("b", {}, shown(cells.get(column), column)), column === columns.at(-1) && cutOff));
}

function drawStrip() {
  const at = one.files.indexOf(file.file);
  const first = at - (at % STRIP);
  const jump = (to, text) => one.files[to] !== undefined && make("button", { onclick: () => step(to - at) }, text);
  const buttons = file.beside.map(({ file: number, name, call, caution, pixels }) =>
    make("button", { id: `file-${number}`, ariaPressed: number === file.file, title: `${name} ${caution}`, ariaLabel: `${name}: ${call} ${caution}`, onclick: () => step(one.files.indexOf(number) - at) },
      pixels && picture(number), caution && "⚠ ", shown(call) || name.split("/").pop()));
  const focused = $("strip").contains(document.activeElement);
  $("strip").replaceChildren(...[jump(first - 1, "‹ Earlier"), ...buttons, jump(first + STRIP, "More ›")].filter(Boolean));
  $("strip").hidden = one.files.length < 2;
  $(`file-${file.file}`).scrollIntoView({ inline: "nearest", block: "nearest" });
  if (focused) $(`file-${file.file}`).focus();
}

// Among a patient's several, the map and Grad-CAM below are of this file alone.
function drawOwn() {
  const { level } = one;
  const cells = new Map(file.cells);
  const link = (text, ...to) => make("a", { id: "other-level", href: address(atCase(...to)) }, text);
  if (level === "file") return $("own").replaceChildren(file.group == null ? "" : link(`Open its ${noun("group")}`, "group", file.group, file.file));
  if (one.files.length < 2) return $("own").replaceChildren(muted(`One ${noun("file")}: ${cells.get("name")}`));
  $("own").replaceChildren(
    make("h2", {}, `${about.levels.file.title} ${count(one.files.indexOf(file.file) + 1)} of ${count(one.files.length)}: ${cells.get("name")}`),
    make("div", { className: "cards" }, verdict(cells)),
    cells.get("caution") ? make("p", { className: "warning" }, `This ${noun("file")} shows ${cells.get("caution")}.`) : "",
    link(`Open this ${noun("file")} alone, to mark it`, "file", file.file));
}

function caution(text) {
  $("caution").hidden = !text;
  $("caution").textContent = text ?? "";
}

// At once, so that nothing is ever shown beside the last image or its scores.
function leaveFile() {
  fileTurn();
  tileTurn();
  tiles = outlines = null;
  clear();
  caution("");
  for (const id of ["own", "through", "tile"]) $(id).replaceChildren();
  $("image").classList.remove("picking");
  $("to-tile").disabled = true;
  // It keeps its room, so that the image does not shift when the map arrives.
  $("overlay").style.visibility = "hidden";
}

function showMap(scored) {
  const { at, tile } = place();
  tiles = scored;
  if (!file.size) open(null, [0, 1].map((axis) => tiles.boxes.reduce((most, box) => Math.max(most, box[axis] + box[axis + 2]), 0)), file.microns, at);
  if (tiles.boxes.length === 1) return showTile(0);
  $("overlay").style.visibility = "visible";
  $("image").classList.add("picking");
  fillSelect($("layer"), tiles.layers.map(({ title }) => [title, title]), layer().title);
  paint(tiles.boxes, layer());
  if (tiles.boxes[tile]) showTile(tile, !at);
  else $("tile").append(muted("Click a tile, or press T, to see what lies behind its score."));
}

function showOutlines() {
  const shown = outlines.find(({ name }) => name === place().layer) ?? outlines[0];
  $("overlay").style.visibility = "visible";
  fillSelect($("layer"), outlines.map(({ name }) => [name, name]), shown.name);
  drawOutlines(shown);
}

async function showFile(number) {
  leaveFile();
  const current = fileTurn();
  const at = one.files.indexOf(number);
  const beside = one.files.slice(at - (at % STRIP)).slice(0, STRIP);
  reach(CASE);
  const found = current() && (await ask(`file/${number}?beside=${beside}&${query()}`));
  if (!current()) return;
  if (found.problem) return trouble(found.problem);
  file = found;
  caution(file.caution);
  drawStrip();
  drawOwn();
  if (file.size) open(number, file.size, file.microns, place().at);
  showMark(one);
  reach(IMAGE);

  const scored = await waitFor(`tiles/${number}`, current, (doing) => ($("through").textContent = doing));
  if (!scored) return;
  if (scored.caution) caution(scored.caution);
  $("through").textContent = (scored.problem !== file.caution && scored.problem) || scored.through || "";
  if (scored.boxes?.length) showMap(scored);
  if (file.size && (outlines = scored.outlines)) showOutlines();
  reach(MAP);
}

function ruleOf(cells) {
  if (place().threshold != null || !about.classes.includes(cells.get("predicted"))) return "";
  if (!cells.has("cut_off")) return "These results do not record the call's cut-off, which need not be a half.";
  return about.ordered || about.positive ? "" : "The call is the class whose probability is the highest multiple of its cut-off.";
}

export async function showCase() {
  const current = caseTurn();
  const { level, case: number } = place();
  const found = await ask(`case/${level}/${number}?${query()}`);
  if (!current()) return;
  trouble(found.problem ?? found.unread);
  if (found.problem) return;
  one = { ...found, level, number };
  const cells = new Map(one.cells);
  $("case-name").textContent = cells.get("name");
  if (!$("case").contains(document.activeElement)) $("case-name").focus();
  $("case-place").textContent = one.place ? `${count(one.place)} of ${counted(one.found, level)}` : "Not in the filtered list";
  // So that the list opens at the page that holds it.
  if (one.place) note({ start: one.place - 1 - ((one.place - 1) % about.page) || null });
  $("previous").disabled = one.previous === null;
  $("next").disabled = one.next === null;
  $("cautions").replaceChildren(...(cells.get("caution") || "").split("; ").filter(Boolean).map((word) => make("p", { className: "warning" }, about.cautions[word])));
  $("verdict").replaceChildren(...verdict(cells));
  $("rule").textContent = ruleOf(cells);
  const facts = one.cells.filter(([column, cell]) => cell && !["name", "mark", "caution", ...about.verdict].includes(column));
  $("facts").replaceChildren(make("tbody", {}, facts.map(([column, cell]) => make("tr", {}, make("th", { scope: "row" }, title(column)), make("td", {}, shown(cell))))));
  showFile(one.files.includes(place().file) ? place().file : one.files[0]);
}

// Resolves once its mark is saved.
export function leaveCase() {
  caseTurn();
  one = null;
  leaveFile();
  for (const id of ["case-place", "cautions", "verdict", "rule", "facts", "strip"]) $(id).replaceChildren();
  $("case-name").textContent = "Loading…";
  $("previous").disabled = $("next").disabled = false;
  reach(NOTHING);
  return closeMark();
}

function step(by) {
  const number = one.files[Math.max(one.files.indexOf(place().file), 0) + by];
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

const toCase = (which) => [CASE, () => one[which] !== null && go(atCase(one.level, one[which]), true)];
// Without a picture there is nothing to move until the map has come, if it does.
const moving = (action) => [IMAGE, () => (file.size || tiles) && action()];
const pan = (x, y) => moving(() => map.panBy([x * PAN_PX, y * PAN_PX]));
bind({
  ArrowLeft: toCase("previous"), ArrowRight: toCase("next"), ArrowUp: [CASE, () => step(-1)], ArrowDown: [CASE, () => step(1)],
  "Shift ArrowLeft": pan(-1, 0), "Shift ArrowRight": pan(1, 0), "Shift ArrowUp": pan(0, -1), "Shift ArrowDown": pan(0, 1),
  "+": moving(() => map.zoomIn()), "=": moving(() => map.zoomIn()), "-": moving(() => map.zoomOut()), f: moving(fit),
  t: [MAP, () => stepTile(1)], T: [MAP, () => stepTile(-1)], z: [MAP, () => tiles?.boxes[place().tile] && zoomTo(tiles.boxes[place().tile])],
  m: [IMAGE, toggleMap], Escape: [NOTHING, () => go({ view: "cases" })],
});
for (const [id, key] of Object.entries({ previous: "ArrowLeft", next: "ArrowRight", fit: "f", "to-tile": "z" })) $(id).onclick = () => press(key);
$("opacity").oninput = fade;
$("layer").onchange = ({ target }) => {
  note({ layer: target.value });
  if (outlines) showOutlines();
  else paint(tiles.boxes, layer());
};
map.on("viewchosen", () => one && note({ at: [Math.round(map.getCenter().lng), Math.round(map.getCenter().lat), map.getZoom()] }));
map.on("click", ({ latlng: { lng, lat }, originalEvent }) => {
  const tile = tiles?.boxes.findIndex(([x, y, width, height]) => lng >= x && lng < x + width && lat >= y && lat < y + height);
  // The second click of a double one lands on what the first has zoomed to.
  if (tile >= 0 && originalEvent.detail < 2) showTile(tile);
});
