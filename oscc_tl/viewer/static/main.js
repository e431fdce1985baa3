// Shows the view that the address names.

import { showCase, leaveCase } from "./case.js";
import { showCases } from "./cases.js";
import { $, about, address, place, trouble } from "./page.js";
import { showReview } from "./review.js";
import { showSet } from "./set.js";

const VIEWS = { cases: showCases, case: showCase, set: showSet, review: showReview };

async function show() {
  const view = Object.hasOwn(VIEWS, place().view) ? place().view : "cases";
  const arriving = $(view).hidden;
  for (const name in VIEWS) $(name).hidden = name !== view;
  for (const link of document.querySelectorAll("nav a")) {
    link.href = address({ view: link.dataset.view });
    link.ariaCurrent = link.dataset.view.startsWith(view);
  }
  trouble("");
  await leaveCase();
  VIEWS[view](arriving);
}

$("title").textContent = document.title = about.name;
addEventListener("hashchange", show);
show();
