// The table of cases, and the counts beside it that filter it.

import { $, ask, count, fillSelect, fillTable, make, trouble, turns } from "./common.js";
import { about, address, atCase, counted, go, isWrong, place, query, shown, title } from "./page.js";
import { drawThreshold } from "./threshold.js";

const turn = turns();
const frame = $("table").parentElement;
// The list that is drawn, how far it was scrolled, and the case that was last opened.
let list, start, scrolled, opened;
const blank = (value) => value || "(blank)";
const isOn = (filters) => Object.entries(filters).every(([column, value]) => place().where[column] === value);

function toggle(filters) {
  const others = Object.entries(place().where).filter(([column]) => !Object.hasOwn(filters, column));
  go({ where: { ...Object.fromEntries(others), ...(isOn(filters) ? {} : filters) }, start: null });
}

// Its id lets the focus return to it when it is drawn again.
function filterButton(part, filters, text, properties) {
  const id = `${part}-${JSON.stringify(filters)}`;
  return make("button", { id, ariaPressed: isOn(filters), onclick: () => toggle(filters), ...properties }, text);
}

function head(column) {
  const { sort, descending, level } = place();
  const sorted = sort === column;
  const next = sorted && descending ? { sort: null, descending: null } : { sort: column, descending: sorted };
  const text = column === "name" ? about.levels[level].title : title(column);
  const button = make("button", { id: `sort-${column}`, className: "link", onclick: () => go({ ...next, start: null }) }, text);
  return make("th", { scope: "col", ariaSort: sorted ? (descending ? "descending" : "ascending") : null }, button);
}

function drawTable(page) {
  const { level, sort } = place();
  start = page.start;
  const rows = page.cases.map((number, row) => {
    const cells = new Map(page.cells.map(([column, values]) => [column, values[row]]));
    const link = make("a", { id: `row-${number}`, href: address(atCase(level, number)), title: cells.get("name") }, cells.get("name"));
    const others = [...cells].slice(1).map(([column, cell]) =>
      make("td", { className: column === "caution" ? "caution" : column === "predicted" && isWrong(cells) ? "wrong" : "" }, shown(cell, column)));
    return make("tr", { onclick: (event) => event.target === link || link.click() }, make("th", { scope: "row" }, link), others);
  });
  fillTable($("table"), page.cells.map(([column]) => head(column)), rows);
  const part = page.found > rows.length ? `${count(start + 1)} to ${count(start + rows.length)} of ` : "";
  $("found").textContent = part + counted(page.found, level) + (sort || !about.labelled || !page.found ? "" : ", the most wrong first");
  $("earlier").hidden = $("later").hidden = !part;
  $("earlier").disabled = !start;
  $("later").disabled = start + rows.length >= page.found;
}

function drawMatrix({ matrix, mixed }) {
  const rows = matrix.map((counts, truth) => {
    const label = about.classes[truth];
    const total = counts.reduce((sum, number) => sum + number);
    const cells = counts.map((number, call) => {
      const predicted = about.classes[call];
      const background = `rgb(${call === truth ? "0 114 178" : "213 94 0"} / ${number ? 0.1 + (0.4 * number) / total : 0.03})`;
      const ariaLabel = `${number} ${label} called ${predicted}`;
      return make("td", {}, filterButton("matrix", { label, predicted }, count(number), { style: { background }, ariaLabel }));
    });
    return make("tr", {}, make("th", { scope: "row" }, label), cells);
  });
  const heads = about.classes.map((name) => make("th", { scope: "col" }, make("span", {}, name)));
  fillTable($("matrix"), [make("th", { className: "muted" }, "Truth ↓ Call →"), ...heads], rows);
  $("matrix").classList.toggle("many", matrix.length > 3);
  $("mixed").hidden = !mixed;
  $("mixed").textContent = mixed ? `Not counted here: ${counted(mixed, "group")} with several labels. List by ${about.levels.file.nouns[0]} to count theirs.` : "";
}

function drawSubgroups({ cells, subgroups }, by) {
  fillSelect($("by"), cells.slice(1).map(([column]) => [column, title(column)]), by);
  if (!subgroups) return $("subgroups").replaceChildren();
  const rows = subgroups.rows.map(([value, size, tally]) => make("tr", {},
    make("th", { scope: "row" }, filterButton("subgroup", { [by]: value }, blank(shown(value, by)), { className: "link" })),
    make("td", {}, count(size)), make("td", {}, tally)));
  if (subgroups.more) rows.push(make("tr", {}, make("th", { colSpan: 3, className: "muted" }, `And ${count(subgroups.more)} more: use the search.`)));
  fillTable($("subgroups"), [title(by), about.levels[place().level].nouns[1].replace(/^./, (letter) => letter.toUpperCase()), about.labelled ? subgroups.title : ""].map((text) => make("th", { scope: "col" }, text)), rows);
}

// Before the list is hidden, which loses its place.
export function leaveCases() {
  turn();
  if (!$("cases").hidden && !opened) scrolled = [frame.scrollLeft, frame.scrollTop];
  if (place().view === "case") opened = [place().level, place().case];
}

export async function showCases() {
  const current = turn();
  const { level, where, search = "", by = about.levels[level].by } = place();
  if ($("search").value !== search) $("search").value = search;
  $("level").value = level;
  const page = await ask(`cases/${level}?${query({ by })}`);
  if (!current()) return;
  trouble(page.problem ?? page.unread);
  if (page.problem) return;
  if (!about.labelled) page.cells = page.cells.filter(([column]) => !about.truth.includes(column));
  const focused = document.activeElement.id;
  const filters = Object.entries(where).filter(([column]) => Object.values(about.levels).some(({ columns }) => columns.includes(column)));
  $("filters").replaceChildren(...filters.map(([column, value]) =>
    filterButton("chip", { [column]: value }, `${title(column)}: ${blank(shown(value, column))} ×`, { className: "chip", title: "Remove this filter" })));
  drawTable(page);
  const [left, top] = scrolled ?? [0, 0];
  const drawn = `${level} ${query({ start })}`;
  frame.scrollTo(left, drawn === list ? top : 0);
  list = drawn;
  drawSubgroups(page, by);
  $("confusion").hidden = !(page.matrix && about.labelled);
  $("exploring").hidden = !(about.positive && about.labelled);
  if (page.matrix) drawMatrix(page);
  if (about.positive) drawThreshold(page);
  const row = opened?.[0] === level && $(`row-${opened[1]}`);
  (row || $(focused))?.focus({ preventScroll: true });
  if (row) row.scrollIntoView({ block: "nearest", inline: "nearest" });
  opened = null;
}

fillSelect($("level"), Object.entries(about.levels).map(([level, { nouns }]) => [level, `By ${nouns[0]}`]));
$("level").hidden = $("level").length < 2;
$("notices").append(...about.notices.map((text) => make("p", { className: "warning" }, text)));
if (about.warnings.length) {
  const summary = make("summary", {}, `Warnings from training: ${about.warnings.length}`);
  $("notices").append(make("details", { className: "warning" }, summary, about.warnings.map((text) => make("p", {}, text))));
}
$("level").onchange = ({ target }) => go({ level: target.value, start: null, by: null, case: null });
$("search").oninput = ({ target }) => go({ search: target.value, start: null }, true);
$("by").onchange = ({ target }) => go({ by: target.value }, true);
$("earlier").onclick = () => go({ start: Math.max(0, start - about.page) });
$("later").onclick = () => go({ start: start + about.page });
$("table").onkeydown = (event) => {
  const neighbour = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[event.key];
  if (!neighbour) return;
  event.preventDefault();
  event.target.closest("tr")[neighbour]?.querySelector("a").focus();
};
