// A threshold of the user's own, to see what it would cost. The knob moves from case to case.

import { $, count, make } from "./common.js";
import { about, go, place } from "./page.js";

// Browsers limit how often a page may change its address.
const SLIDING_MS = 110;
let stops = [];
let sliding, wanted;

export function drawThreshold({ matrix, stops: given, stop, cut_offs: cutOffs }) {
  const { threshold } = place();
  const positive = about.classes.indexOf(about.positive);
  for (const [id, row] of [["sensitivity", positive], ["specificity", 1 - positive]]) {
    const total = matrix[row][0] + matrix[row][1];
    $(id).replaceChildren(total ? `${((100 * matrix[row][row]) / total).toFixed(1)}% ` : "undefined ",
      make("span", { className: "muted" }, `${count(matrix[row][row])} of ${count(total)}`));
  }
  stops = given;
  const resting = threshold == null;
  if (!sliding) {
    $("knob").max = stops.length - 1;
    $("knob").value = stop;
  }
  if (document.activeElement !== $("threshold")) $("threshold").value = threshold ?? "";
  const ends = [...new Set([cutOffs[0], cutOffs.at(-1)].map((end) => end?.toFixed(3)))].join(" to ");
  $("threshold").placeholder = cutOffs.length === 1 ? ends : "";
  $("knob").classList.toggle("resting", resting && cutOffs.length !== 1);
  $("threshold-reset").hidden = resting;
  $("run-rule").textContent = !cutOffs.length ? "The run's own cut-off is not recorded."
    : cutOffs.length === 1 ? `The run's own cut-off is ${ends}.` : `The run's own cut-offs differ from case to case, as by fold: ${ends}.`;
  $("exploration").hidden = resting;
}

function move(threshold) {
  wanted = threshold;
  sliding ??= setTimeout(() => {
    sliding = null;
    go({ threshold: wanted, start: null }, true);
  }, SLIDING_MS);
}

$("knob").oninput = ({ target }) => move(stops[target.valueAsNumber]);
$("threshold").oninput = ({ target }) => {
  const typed = target.value.trim().replace(",", ".");
  const valid = !typed || (typed >= 0 && typed <= 1);
  target.ariaInvalid = !valid;
  if (valid) move(typed ? Number(typed) : null);
};
$("threshold").onblur = ({ target }) => target.ariaInvalid === "true" && Object.assign(target, { ariaInvalid: false, value: place().threshold ?? "" });
$("threshold-reset").onclick = () => go({ threshold: null, start: null }, true);
