// The keys of a case's screen. One that comes before the screen is ready for it waits.

import { $ } from "./common.js";

// How much of a case is on the screen.
export const [NOTHING, CASE, IMAGE, MAP] = [0, 1, 2, 3];
let stage = NOTHING;
let keys = {};
let waiting = [];

// For each key, the stage that it needs and what it does.
export const bind = (table) => (keys = table);

export function reach(next) {
  stage = next;
  if ($("case").hidden) waiting = [];
  const ready = waiting.findIndex(([needed]) => needed <= stage);
  if (ready < 0) return;
  waiting.splice(ready, 1)[0][1]();
  // The action may have moved on to a case that has yet to load.
  reach(stage);
}

export function press(key, held = false) {
  const [needed] = keys[key];
  // A key that is held down must not run on after it is let go.
  if (held && needed > stage) return;
  // What was meant for this image is not done to the next.
  if (needed <= CASE) waiting = waiting.filter(([other]) => other <= CASE);
  waiting.push(keys[key]);
  reach(stage);
}

const release = () => $("case-name").focus();
let byArrow = false;

addEventListener("keydown", (event) => {
  const { target, key } = event;
  byArrow = key.startsWith("Arrow");
  if ($("case").hidden || event.ctrlKey || event.metaKey || event.altKey) return;
  // A list keeps only the keys that choose in it.
  const passes = target.matches("select") && (/Arrow(Left|Right)/.test(key) || (target.id === "layer" && key.length === 1));
  if (target.matches("input, select, textarea") && !passes) return key === "Escape" && release();
  const name = [event.shiftKey && `Shift ${key}`, key].find((each) => Object.hasOwn(keys, each));
  if (!name) return;
  event.preventDefault();
  press(name, event.repeat);
});
addEventListener("pointerdown", () => (byArrow = false));
// After a choice with the mouse, an arrow key should step on, and not change what was just set.
$("case").addEventListener("change", ({ target }) => target.matches("select") && !byArrow && release());
$("case").addEventListener("click", ({ target, detail }) => {
  if (detail && target.closest("label:has([type=radio], [type=range])")) setTimeout(() => document.activeElement.matches("[type=radio], [type=range]") && release());
});
