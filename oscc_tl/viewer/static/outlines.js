// Both outlines of one class over the image: those that were given, and the model's.

import { $, make } from "./common.js";
import { map, setOverlay } from "./zoomable.js";

// As in the report.
const KINDS = [["given", "Outlined", "#ffe100", 0], ["drawn", "The model's", "#00d7ff", 0.15]];

export function drawOutlines(one) {
  const pane = map.getPane("outlines") ?? map.createPane("outlines");
  const renderer = L.canvas({ pane: "outlines" });
  const kinds = KINDS.filter(([kind]) => kind === "drawn" || one[kind].length);
  const shapes = kinds.flatMap(([kind, , color, fillOpacity]) => {
    const points = one[kind].map((rings) => rings.map((ring) => ring.map(([x, y]) => [y, x])));
    const styles = [{ color: "#1e1e1e", weight: 4, fill: false }, { color, weight: 2, fillOpacity }];
    return points.length ? styles.map((style) => L.polygon(points, { renderer, interactive: false, ...style })) : [];
  });
  const setOpacity = (opacity) => (pane.style.opacity = opacity);
  setOverlay(Object.assign(L.layerGroup([renderer, ...shapes]), { setOpacity }));
  $("legend").replaceChildren(...kinds.map(([, words, background]) => make("span", {}, make("span", { className: "swatch", style: { background } }), " ", words)));
}
