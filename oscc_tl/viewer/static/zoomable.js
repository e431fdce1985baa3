// The image to pan and zoom, its scale bar, and the map over it. Zoom 0 is full resolution.

import { $, make } from "./common.js";
import { about, COLOURS } from "./page.js";

const PIXELS = L.extend({}, L.CRS.Simple, { transformation: new L.Transformation(1, 0, 1, 0) });
const ANY_ZOOM = { minZoom: -20, maxZoom: 4 };
const LONGEST_BAR_PX = 160;
const SOLID_PX = 32;
// Stains are pink and purple, so a score goes from clear through cyan and green to yellow.
const RAMP = [[0, 0, 200, 255, 0], [0.1, 0, 200, 255, 0], [0.3, 0, 200, 255, 0.6], [0.5, 0, 235, 60, 1], [1, 255, 245, 0, 1]];
const MARKED = 0.5;
// A chosen tile fills about this share of the frame.
const TILE_SHARE = 1 / 3;
const bounds = ([x, y, width, height]) => L.latLngBounds([y, x], [y + height, x + width]);

export const map = L.map("image", { crs: PIXELS, zoomSnap: 0.25, keyboard: false, attributionControl: false, fadeAnimation: false, ...ANY_ZOOM });
const layers = L.layerGroup().addTo(map);
const bar = make("div", { className: "scale-bar" });
Object.assign(L.control({ position: "bottomleft" }), { onAdd: () => bar }).addTo(map);
let microns, whole, overlay, outline, opening;

function ramp(share) {
  const at = Math.min(Math.max(share, 0), 1);
  const next = RAMP.findIndex(([stop], n) => n && stop >= at);
  const [from, to] = [RAMP[next - 1], RAMP[next]];
  const [, red, green, blue, alpha] = from.map((start, n) => start + ((to[n] - start) * (at - from[0])) / (to[0] - from[0]));
  return `rgb(${red} ${green} ${blue} / ${alpha})`;
}

function drawScaleBar() {
  const unit = (microns ?? 1) / 2 ** map.getZoom();
  const power = 10 ** Math.floor(Math.log10(LONGEST_BAR_PX * unit));
  const length = power * [5, 2, 1].find((step) => step * power <= LONGEST_BAR_PX * unit);
  bar.style.width = `${length / unit}px`;
  bar.textContent = !microns ? `${length} px` : length >= 1000 ? `${length / 1000} mm` : `${+length.toPrecision(1)} µm`;
}
map.on("zoomend", drawScaleBar);
map.on("moveend", () => whole && !opening && map.fire("viewchosen"));

export function clear() {
  layers.clearLayers();
  whole = overlay = outline = null;
  bar.hidden = true;
}

const fitted = () => Math.min(map.getBoundsZoom(whole), 2);
export const fit = () => map.setView(whole.getCenter(), fitted(), { animate: false });

// Without a `file` it is blank, for the map of a bag. `at` is x, y and zoom.
export function open(file, size, scale, at) {
  [whole, microns, opening] = [bounds([0, 0, ...size]), scale, true];
  map.invalidateSize({ animate: false }).setMinZoom(ANY_ZOOM.minZoom);
  if (at) map.setView([at[1], at[0]], at[2], { animate: false });
  else fit();
  map.options.minZoom = Math.min(fitted() - 1, 0);
  opening = false;
  drawScaleBar();
  bar.hidden = false;
  if (file === null) return;
  const pieces = L.tileLayer("", { ...ANY_ZOOM, maxNativeZoom: 0, tileSize: about.piece, bounds: whole });
  pieces.getTileUrl = ({ x, y, z }) => `piece/${file}/${-z}/${x}/${y}`;
  layers.addLayer(pieces);
}

export function setOverlay(layer) {
  if (overlay) layers.removeLayer(overlay);
  overlay = layer;
  fade();
  layers.addLayer(overlay);
}

// A layer has a value for each box, and either the `range` of those or the `names` that they count.
export function paint(boxes, { values, range, names }) {
  const shares = values.map((value) => (names ? 1 : (value - range[0]) / (range[1] - range[0])));
  const colours = values.map((value, tile) => (names ? COLOURS[value % COLOURS.length] : ramp(shares[tile])));
  const grid = L.gridLayer({ ...ANY_ZOOM, zIndex: 2 });
  grid.createTile = ({ x, y, z }) => {
    const side = grid.getTileSize().x;
    const canvas = make("canvas", { width: side, height: side });
    const pen = canvas.getContext("2d");
    const edge = (at, piece) => Math.round(at * 2 ** z) - piece * side;
    // Backwards, so that a tile that stepped back from the edge covers only the strip it adds.
    for (let tile = boxes.length - 1; tile >= 0; tile--) {
      const box = boxes[tile];
      const [left, top, right, bottom] = [edge(box[0], x), edge(box[1], y), edge(box[0] + box[2], x), edge(box[1] + box[3], y)];
      if (right < 0 || bottom < 0 || left > side || top > side) continue;
      const [width, height] = [right - left, bottom - top];
      pen.fillStyle = pen.strokeStyle = colours[tile];
      pen.clearRect(left, top, width, height);
      // A large tile lets its tissue show, and keeps the legend's colour in a frame.
      pen.globalAlpha = Math.min(Math.max(SOLID_PX / width, 0.25), 1);
      pen.fillRect(left, top, width, height);
      pen.globalAlpha = 1;
      const line = (pen.lineWidth = shares[tile] < MARKED ? 2 : 6);
      if (width > SOLID_PX) pen.strokeRect(left + line / 2, top + line / 2, width - line, height - line);
    }
    return canvas;
  };
  setOverlay(grid);
  const swatch = (background, kind = "") => make("span", { className: `swatch ${kind}`, style: { background } });
  const gradient = `linear-gradient(to right, ${RAMP.map(([stop]) => `${ramp(stop)} ${100 * stop}%`)}), var(--tissue)`;
  const end = (value) => String(+value.toPrecision(3));
  $("legend").replaceChildren(...(names
    ? names.map((name, number) => make("span", {}, swatch(COLOURS[number % COLOURS.length]), " ", name))
    : [end(range[0]), swatch(gradient, "ramp"), end(range[1])]));
}

export const fade = () => overlay?.setOpacity($("opacity").valueAsNumber);

const closeUp = ([, , width, height]) => Math.log2(TILE_SHARE * Math.min(map.getSize().x / width, map.getSize().y / height));

export function zoomTo(box) {
  map.setView(bounds(box).getCenter(), Math.max(closeUp(box), map.getZoom()), { animate: false });
}

// Outlines a tile. With `zoom`, one that is small or out of sight is brought near.
export function point(box, zoom) {
  if (outline) layers.removeLayer(outline);
  const line = (color, weight) => L.rectangle(bounds(box), { color, weight, fill: false, interactive: false });
  layers.addLayer((outline = L.layerGroup([line("#fff", 5), line("#000", 2)])));
  if (zoom && (map.getZoom() < closeUp(box) - 0.5 || !map.getBounds().contains(bounds(box)))) zoomTo(box);
}
