// A case's mark, saved as it is made, and the list of all marks.

import { $, about, address, ask, atCase, count, fillSelect, fillTable, make, trouble } from "./page.js";

const WRONG = "wrongly labelled";
const TYPING_PAUSE_MS = 400;
const form = $("marking");
const { mark, right_label: rightLabel, note } = form.elements;
// The case in the form, with the mark that the server is known to hold for it.
let open, typing;
let saving = Promise.resolve();

const entered = () => ({ mark: mark.value, right_label: mark.value === WRONG ? rightLabel.value : "", note: note.value });
const same = (a, b) => Object.keys(a).every((field) => a[field] === b[field]);
const showChoice = () => ($("relabel").hidden = mark.value !== WRONG || !about.classes.length);

export function showMark(level, number, saved, label) {
  open = { path: `mark/${level}/${number}`, saved, label, level, number };
  const others = about.classes.filter((name) => name !== label || name === saved.right_label);
  const likely = others.length === 1 ? others[0] : "";
  fillSelect(rightLabel, [["", "unknown: leave it out"], ...others.map((name) => [name, name])], saved.mark === WRONG ? saved.right_label : likely);
  for (const radio of mark) radio.checked = radio.value === saved.mark;
  note.value = saved.note;
  $("saved").textContent = "";
  showChoice();
}

// Saves go one after another, since each says which mark it means to replace.
export function saveMark() {
  clearTimeout(typing);
  if (!open?.edited) return saving;
  const [target, wanted] = [open, entered()];
  target.edited = false;
  return (saving = saving.then(async () => {
    const answer = await ask(target.path, { mark: wanted, seen: target.saved });
    target.saved = answer.mark ?? target.saved;
    const overtaken = answer.mark && !same(answer.mark, wanted);
    const other = answer.mark && [answer.mark.mark || "no mark", answer.mark.right_label, answer.mark.note].filter(Boolean).join("; ");
    trouble(overtaken ? `Not saved: another tab has changed this case to “${other}”. Edit yours again to replace that.` : (answer.problem ?? ""));
    if (target === open && same(entered(), wanted)) $("saved").textContent = overtaken || answer.problem ? "Not saved" : "Saved";
  }));
}

export async function showReview(arriving) {
  const { marks, path, problem } = await ask("marks");
  if (problem) return trouble(problem);
  $("marks-kept").textContent = marks.length ? `Kept in ${path}` : "Nothing is marked yet. Open a case to mark it.";
  const rows = marks.map((row) => make("tr", {},
    make("th", { scope: "row" }, make("a", { href: address(atCase(row.level, row.case)) }, row.name)),
    [row.label, row.mark, row.right_label, row.note, row.saved.slice(0, 16)].map((cell) => make("td", {}, cell))));
  fillTable($("marks"), ["Case", "Label", "Mark", "Should be", "Note", "Saved"].map((text) => make("th", { scope: "col" }, text)), rows);
  $("write").disabled = !marks.some((row) => row.mark);
  if (arriving) $("written").replaceChildren();
}

note.maxLength = about.longest_note;
form.onsubmit = (event) => event.preventDefault();
form.oninput = ({ target }) => {
  open.edited = true;
  $("saved").textContent = "Saving…";
  showChoice();
  clearTimeout(typing);
  typing = setTimeout(saveMark, target === note ? TYPING_PAUSE_MS : 0);
};
addEventListener("pagehide", saveMark);
// Another tab may have marked cases meanwhile.
addEventListener("focus", async () => {
  if (!$("review").hidden) return showReview();
  const target = open;
  if ($("case").hidden || !target || !same(entered(), target.saved)) return;
  const { mark: saved } = await ask(target.path);
  if (saved && target === open && !same(saved, target.saved) && same(entered(), target.saved) && $("saved").textContent !== "Saving…") showMark(target.level, target.number, saved, target.label);
});
$("write").onclick = async () => {
  const { problem, command, counts } = await ask("manifest", {});
  if (problem) return trouble(problem);
  const tally = Object.entries(counts).map(([outcome, files]) => `${count(files)} ${outcome}`).join(", ");
  $("written").replaceChildren(make("p", {}, `Saved. Files: ${tally}. Add any settings of your own to:`), make("code", {}, command));
};
