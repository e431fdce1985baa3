// The form that marks a case. It saves as it is filled in, and is open only beside its own case.

import { $, ask, fillSelect, make } from "./common.js";
import { about, address, atCase, choices, query, shown, title, warn } from "./page.js";

const WRONG = "wrongly labelled";
const TYPING_PAUSE_MS = 400;
const form = $("marking");
const CORRECTIONS = about.truth.map((column) => `right_${column}`);
const VERDICT = ["mark", ...CORRECTIONS];
// The case in the form. `seen` is the mark from which the form's edits start.
let open, typing;
let saving = Promise.resolve();

const field = (name) => form.elements[name];
const same = (a, b, names = Object.keys(a)) => names.every((name) => a[name] === b[name]);
const described = (mark) => [mark.mark || "not marked", ...about.truth.map((column) => shown(mark[`right_${column}`], column))].filter(Boolean).join(", ");

function entered() {
  const mark = field("mark").value;
  return { mark, ...Object.fromEntries(CORRECTIONS.map((name) => [name, mark === WRONG ? field(name).value.trim() : ""])), note: field("note").value };
}

function showChoice() {
  const wanted = entered();
  $("relabel").hidden = wanted.mark !== WRONG;
  $("left-out").hidden = wanted.mark !== WRONG || CORRECTIONS.some((name) => wanted[name]);
}

function fillVerdict(mark) {
  for (const radio of field("mark")) radio.checked = radio.value === mark.mark;
  for (const column of about.truth) {
    const [name, now] = [`right_${column}`, open.cells.get(column)];
    const others = choices(column)?.filter(([value]) => value !== now || value === mark[name]);
    const alone = about.truth.length === 1;
    const likely = alone && mark.mark !== WRONG && others?.length === 1 ? others[0][0] : mark[name];
    if (others) fillSelect(field(name), [["", alone || !now ? "unknown" : `${shown(now, column)}, as it is`], ...others], likely);
    else Object.assign(field(name), { value: mark[name], placeholder: now });
  }
  showChoice();
}

function fill(mark) {
  open.seen = mark;
  fillVerdict(mark);
  field("note").value = mark.note;
}

export function showMark({ level, number, cells, mark, others, unread }) {
  if (open || unread) return;
  open = { path: `${level}/${number}`, cells: new Map(cells) };
  fill(mark);
  $("other-marks").replaceChildren(...others.map((other) => make("div", {},
    make("a", { href: address(atCase(other.level, other.case)) }, `${about.levels[other.level].title} ${other.name}`),
    `: ${[other.mark, other.right, other.note].filter(Boolean).join("; ")}`)));
  form.hidden = false;
}

// Takes in what another tab has saved, but never over what has been entered since `sent`.
function takeIn(target, sent, stored) {
  const now = target === open ? entered() : target.last;
  const overruled = !same(sent, target.seen, VERDICT) && !same(sent, stored, VERDICT);
  const verdictStands = same(now, sent, VERDICT) || overruled;
  const noteStands = now.note === sent.note;
  target.seen = { ...(verdictStands ? stored : sent), note: (noteStands ? stored : sent).note };
  target.last = { ...(verdictStands ? stored : now), note: (noteStands ? stored : now).note };
  if (target === open && verdictStands && !same(now, stored, VERDICT)) fillVerdict(stored);
  if (target === open && noteStands && now.note !== stored.note) field("note").value = stored.note;
  return overruled;
}

async function send(target) {
  const sent = target === open ? entered() : target.last;
  if (same(sent, target.seen)) return report(target);
  const { mark, problem } = await ask(`mark/${target.path}`, { mark: sent, seen: target.seen });
  const name = target.cells.get("name");
  warn(`unsaved-${target.path}`, problem && `The mark on ${name} is not saved. ${problem}`);
  if (problem) return target === open && ($("saved").textContent = "Not saved");
  if (takeIn(target, sent, mark)) warn(`overruled-${target.path}`, `Another tab had made ${name} “${described(mark)}”, and that stands. To make it “${described(sent)}”, choose that again.`);
  report(target);
}

function report(target) {
  if (target !== open || !same(entered(), target.seen)) return;
  warn(`unsaved-${target.path}`);
  if ($("saved").textContent) $("saved").textContent = "Saved";
}

// Saves go one after another, since each says which mark it starts from.
function save() {
  clearTimeout(typing);
  const target = open;
  return target ? (saving = saving.then(() => send(target))) : saving;
}

export function closeMark() {
  if (open) open.last = entered();
  const saved = save();
  open = null;
  form.hidden = true;
  form.reset();
  $("saved").textContent = "";
  return saved;
}

$("relabel").append(...about.truth.map((column) => make("label", {}, about.classes.length ? "It should be " : `${title(column)} should be `,
  choices(column) ? make("select", { name: `right_${column}` }) : make("input", { name: `right_${column}`, type: "text", inputMode: "decimal", size: 8, autocomplete: "off" }))));
form.onsubmit = (event) => event.preventDefault();
form.oninput = ({ target }) => {
  $("saved").textContent = "Saving…";
  showChoice();
  clearTimeout(typing);
  typing = setTimeout(save, target.matches("textarea, [type=text]") ? TYPING_PAUSE_MS : 0);
};
addEventListener("pagehide", save);
// Another tab may have marked the case meanwhile.
addEventListener("focus", () => {
  const target = open;
  if (!target) return;
  saving = saving.then(async () => {
    const { mark, unread } = await ask(`case/${target.path}?${query()}`);
    if (mark && !unread && target === open && same(entered(), target.seen)) takeIn(target, target.seen, mark);
  });
});
