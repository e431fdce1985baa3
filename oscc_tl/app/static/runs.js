// The list of what has been run, and what is running or waiting.

import { $, fillTable, make } from "../static/common.js";
import { heads, isActive, pause, request, STATES } from "./parts.js";

const KINDS = { train: "Training", score: "Scoring", export: "Export" };

function row({ name, kind, made }) {
  const begun = new Date(1000 * made).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return make("tr", {}, make("th", {}, make("a", { href: `#job/${name}` }, name)), [KINDS[kind], begun, ""].map((text) => make("td", {}, text)));
}

export async function showRuns(current) {
  let drawn;
  while (current()) {
    const runs = await request("runs");
    if (!runs || !current()) return;
    const { jobs, folder } = runs;
    $("runs-told").textContent = jobs.length ? `Each has a folder in ${folder}.` : `There are none yet. They will be kept in ${folder}.`;
    $("run-list").hidden = !jobs.length;
    // Rows that are drawn anew would lose the keyboard's place.
    if (drawn !== (drawn = jobs.map(({ name }) => name).join())) fillTable($("run-list"), heads("Name", "Kind", "Begun", "State"), jobs.map(row));
    jobs.forEach(({ status, progress }, n) => {
      const doing = status === "running" && progress ? `: ${[progress[0], progress[2]].filter(Boolean).join(", ")}` : "";
      $("run-list").tBodies[0].rows[n].lastChild.textContent = STATES[status] + doing;
    });
    if (!jobs.some(isActive)) return;
    await pause();
  }
}
