// The image to pan and zoom, its scale bar, and the map over it. Zoom 0 is full resolution.

import { $, about, COLOURS, make, ramp } from "./page.js";

const PIXELS = L.extend({}, L.CRS.Simple, { transformation: new L.Transformation(1, 0, 1, 0) });
const ANY_ZOOM = { minZoom: -20, maxZoom: 4 };
const LONGEST_BAR_PX = 160;
const SOLID_PX = 32;
const bounds = ([x, y, width, height]) => L.latLngBounds([y, x], [y + height, x + width]);

export const map = L.map("image", { crs: PIXELS, zoomSnap: 0.25, keyboard: false, attributionControl: false, fadeAnimation: false, ...ANY_ZOOM });
const layers = L.layerGroup().addTo(map);
const bar = make("div", { className: "scale-bar" });
Object.assign(L.control({ position: "bottomleft" }), { onAdd: () => bar }).addTo(map);
let microns, overlay, outline;

function drawScaleBar() {
  const unit = (microns ?? 1) / 2 ** map.getZoom();
  const power = 10 ** Math.floor(Math.log10(LONGEST_BAR_PX * unit));
  const length = power * [5, 2, 1].find((step) => step * power <= LONGEST_BAR_PX * unit);
  bar.style.width = `${length / unit}px`;
  bar.textContent = !microns ? `${length} px` : length >= 1000 ? `${length / 1000} mm` : `${+length.toPrecision(1)} µm`;
}
map.on("zoomend", drawScaleBar);

export function clear() {
  layers.clearLayers();
  overlay = outline = null;
  bar.hidden = true;
}

// Without a `file` it is blank, for the map of a bag. `at` is x, y and zoom.
export function open(file, size, scale, at) {
  const whole = bounds([0, 0, ...size]);
  microns = scale;
  map.invalidateSize({ animate: false }).setMinZoom(ANY_ZOOM.minZoom);
  const fit = Math.min(map.getBoundsZoom(whole), 2);
  map.setView(at ? [at[1], at[0]] : whole.getCenter(), at ? at[2] : fit, { animate: false });
  map.options.minZoom = Math.min(fit - 1, 0);
  drawScaleBar();
  bar.hidden = false;
  if (file === null) return;
  const pieces = L.tileLayer("", { ...ANY_ZOOM, maxNativeZoom: 0, tileSize: about.piece, bounds: whole });
  pieces.getTileUrl = ({ x, y, z }) => `piece/${file}/${-z}/${x}/${y}`;
  layers.addLayer(pieces);
}

// A layer has a value for each box, and either the `range` of those or the `names` that they count.
export function paint(boxes, { values, range, names }) {
  const colours = values.map((value) => (names ? COLOURS[value % COLOURS.length] : ramp((value - range[0]) / (range[1] - range[0]))));
  if (overlay) layers.removeLayer(overlay);
  overlay = L.gridLayer({ ...ANY_ZOOM, zIndex: 2, opacity: $("opacity").valueAsNumber });
  overlay.createTile = ({ x, y, z }) => {
    const side = overlay.getTileSize().x;
    const canvas = make("canvas", { width: side, height: side });
    const pen = canvas.getContext("2d");
    pen.lineWidth = 6;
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
      pen.globalAlpha = Math.min(Math.max(SOLID_PX / width, 0.2), 1);
      pen.fillRect(left, top, width, height);
      pen.globalAlpha = 1;
      if (width > SOLID_PX) pen.strokeRect(left + 3, top + 3, width - 6, height - 6);
    }
    return canvas;
  };
  layers.addLayer(overlay);
  const swatch = (background, kind = "") => make("span", { className: `swatch ${kind}`, style: { background } });
  const gradient = `linear-gradient(to right, ${[0, 0.25, 0.5, 0.75, 1].map(ramp)})`;
  const end = (value) => String(+value.toPrecision(3));
  $("legend").replaceChildren(...(names
    ? names.map((name, number) => make("span", {}, swatch(COLOURS[number % COLOURS.length]), " ", name))
    : [end(range[0]), swatch(gradient, "ramp"), end(range[1])]));
}

export const fade = () => overlay?.setOpacity($("opacity").valueAsNumber);

export function point(box) {
  if (outline) layers.removeLayer(outline);
  const line = (color, weight) => L.rectangle(bounds(box), { color, weight, fill: false, interactive: false });
  layers.addLayer((outline = L.layerGroup([line("#fff", 5), line("#000", 2)])));
  if (!map.getBounds().intersects(bounds(box))) map.panTo(bounds(box).getCenter());
}
