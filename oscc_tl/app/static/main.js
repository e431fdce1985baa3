// Shows the page that the address names: #study, #runs, #scoring or #job/NAME.

import { $, trouble, turns } from "../static/common.js";
import { showJob } from "./job.js";
import "./picker.js";
import { showRuns } from "./runs.js";
import { showScoring } from "./scoring.js";
import "./study.js";

const PAGES = { study() {}, job: showJob, runs: showRuns, scoring: showScoring };
const turn = turns();

function show(event) {
  const [named, name] = location.hash.slice(1).split("/");
  const page = Object.hasOwn(PAGES, named) ? named : "study";
  for (const each in PAGES) $(each).hidden = each !== page;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${page}`;
  trouble("");
  document.title = "oscc_tl";
  PAGES[page](turn(), name);
  if (event) $(page).querySelector("h2").focus();
}

addEventListener("hashchange", show);
show();
