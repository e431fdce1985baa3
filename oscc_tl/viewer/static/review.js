// The list of all marks, and the table that follows from them.

import { $, ask, count, fillTable, make, trouble } from "./common.js";
import { about, address, atCase, counted } from "./page.js";

async function listMarks() {
  const { marks, path, problem, warning } = await ask("marks");
  if ($("review").hidden) return;
  trouble(problem ?? warning);
  if (problem) return;
  $("marks-kept").textContent = marks.length ? `Kept in ${path}` : warning ? "" : "Nothing is marked yet. Open a case to mark it.";
  const rows = marks.map((row) => make("tr", {},
    make("th", { scope: "row" }, make("a", { href: address(atCase(row.level, row.case)) }, row.name)),
    [about.levels[row.level].nouns[0], row.label, row.mark, row.right, row.note, row.saved.slice(0, 16)].map((cell) => make("td", {}, cell))));
  fillTable($("marks"), ["Case", "Kind", "Truth", "Mark", "Should be", "Note", "Saved"].map((text) => make("th", { scope: "col" }, text)), rows);
  $("write").disabled = !marks.some((row) => row.mark);
}

export function showReview() {
  $("written").replaceChildren();
  listMarks();
}

// Another tab may have marked cases meanwhile.
addEventListener("focus", () => $("review").hidden || listMarks());
$("write").onclick = async () => {
  const { problem, command, counts, missing } = await ask("manifest", {});
  if (problem) return trouble(problem);
  const tally = Object.entries(counts).map(([outcome, files]) => `${count(files)} ${outcome}`).join(", ");
  const gone = `Missing: ${counted(missing, "file")} that the table names. Restore the files, start view again with --root and save again, or add --skip-broken to leave them out.`;
  $("written").replaceChildren(
    make("p", {}, `Saved. Of the ${about.levels.file.nouns[1]}: ${tally}. This repeats the study on them:`),
    make("code", {}, command),
    missing ? make("p", { className: "warning" }, gone) : "");
};
