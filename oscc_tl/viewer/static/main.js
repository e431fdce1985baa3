// Shows the view that the address names.

import { showCase, leaveCase } from "./case.js";
import { leaveCases, showCases } from "./cases.js";
import { $, trouble, turns } from "./common.js";
import { about, go, place, pointNavigation } from "./page.js";
import { showReview } from "./review.js";
import { showSet } from "./set.js";

const VIEWS = { cases: showCases, case: showCase, set: showSet, review: showReview };
const turn = turns();

async function show() {
  const current = turn();
  const { view: named, threshold } = place();
  const view = Object.hasOwn(VIEWS, named) ? named : "cases";
  leaveCases();
  for (const name in VIEWS) $(name).hidden = name !== view;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.view.startsWith(view);
  pointNavigation();
  $("explored").hidden = threshold == null;
  $("explored").textContent = `Calls at your threshold of ${threshold}, not the run's ×`;
  trouble("");
  // The next screen may show the mark that was just made.
  await leaveCase();
  if (current()) VIEWS[view]();
}

$("title").textContent = document.title = about.name;
$("explored").onclick = () => go({ threshold: null }, true);
addEventListener("hashchange", show);
show();
