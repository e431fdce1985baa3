// The table of cases, and the counts beside it that filter it.

import { $, about, address, ask, atCase, count, counted, fillSelect, fillTable, go, isWrong, make, place, query, shown, title, trouble, turns } from "./page.js";

// Browsers limit how often a page may change its address.
const SLIDING_MS = 110;
const turn = turns();
let sliding;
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
  const { level, sort, start = 0 } = place();
  const rows = page.cases.map((number, row) => {
    const cells = new Map(page.cells.map(([column, values]) => [column, values[row]]));
    const link = make("a", { id: `row-${number}`, href: address(atCase(level, number)), title: cells.get("name") }, cells.get("name"));
    const others = [...cells].slice(1).map(([column, cell]) =>
      make("td", { className: column === "predicted" && isWrong(cells) ? "wrong" : "" }, shown(cell)));
    return make("tr", { onclick: (event) => event.target === link || link.click() }, make("th", { scope: "row" }, link), others);
  });
  fillTable($("table"), page.cells.map(([column]) => head(column)), rows);
  const part = page.found > rows.length ? `${count(start + 1)} to ${count(start + rows.length)} of ` : "";
  $("found").textContent = part + counted(page.found, level) + (sort || !about.labelled || !page.found ? "" : ", the most wrong first");
  $("earlier").hidden = $("later").hidden = !part;
  $("earlier").disabled = !start;
  $("later").disabled = start + rows.length >= page.found;
}

function drawMatrix(matrix) {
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
}

function drawThreshold({ matrix, cut }) {
  const { threshold } = place();
  const positive = about.classes.indexOf(about.positive);
  for (const [id, row] of [["sensitivity", positive], ["specificity", 1 - positive]]) {
    const total = matrix[row][0] + matrix[row][1];
    $(id).replaceChildren(total ? `${((100 * matrix[row][row]) / total).toFixed(1)}% ` : "undefined ",
      make("span", { className: "muted" }, `${count(matrix[row][row])} of ${count(total)}`));
  }
  if (!sliding) $("threshold").value = threshold ?? cut;
  $("threshold-value").textContent = threshold?.toFixed(2) ?? "as in the run";
  $("threshold-reset").hidden = threshold == null;
  $("exploration").classList.toggle("warning", threshold != null);
}

function drawSubgroups({ cells, subgroups }, by) {
  fillSelect($("by"), cells.slice(1).map(([column]) => [column, title(column)]), by);
  if (!subgroups) return $("subgroups").replaceChildren();
  const rows = subgroups.rows.map(([value, size, tally]) => make("tr", {},
    make("th", { scope: "row" }, filterButton("subgroup", { [by]: value }, blank(value), { className: "link" })),
    make("td", {}, count(size)), make("td", {}, tally)));
  if (subgroups.more) rows.push(make("tr", {}, make("th", { colSpan: 3, className: "muted" }, `And ${count(subgroups.more)} more: use the search.`)));
  fillTable($("subgroups"), [title(by), "Cases", about.labelled ? subgroups.title : ""].map((text) => make("th", { scope: "col" }, text)), rows);
}

export async function showCases(arriving) {
  const current = turn();
  const { level, where, search = "", by = about.levels[level].by, case: last } = place();
  if ($("search").value !== search) $("search").value = search;
  $("level").value = level;
  const page = await ask(`cases/${level}?${query({ by })}`);
  if (!current()) return;
  if (page.problem) return trouble(page.problem);
  if (!about.labelled) page.cells = page.cells.filter(([column]) => !about.verdict.slice(0, about.verdict.indexOf("predicted")).includes(column));
  const focused = arriving ? `row-${last}` : document.activeElement.id;
  const filters = Object.entries(where).filter(([column]) => page.cells.some(([name]) => name === column));
  $("filters").replaceChildren(...filters.map(([column, value]) =>
    filterButton("chip", { [column]: value }, `${title(column)}: ${blank(value)} ×`, { className: "chip", title: "Remove this filter" })));
  drawTable(page);
  $("table").parentElement.scrollTop = 0;
  drawSubgroups(page, by);
  $("confusion").hidden = !(page.matrix && about.labelled);
  $("exploring").hidden = !(about.positive && about.labelled);
  if (page.matrix) drawMatrix(page.matrix);
  if (about.positive) drawThreshold(page);
  $(focused)?.focus();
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
$("threshold").oninput = ({ target }) => {
  sliding ??= setTimeout(() => {
    sliding = null;
    go({ threshold: target.valueAsNumber, start: null }, true);
  }, SLIDING_MS);
};
$("threshold-reset").onclick = () => go({ threshold: null, start: null }, true);
$("earlier").onclick = () => go({ start: Math.max(0, place().start - about.page) });
$("later").onclick = () => go({ start: (place().start ?? 0) + about.page });
$("table").onkeydown = (event) => {
  const neighbour = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[event.key];
  if (!neighbour) return;
  event.preventDefault();
  event.target.closest("tr")[neighbour]?.querySelector("a").focus();
};
