// The first page: the files, and the question that is put to the sheet's columns.

import { $, ask, count, fillSelect, turns } from "../static/common.js";
import { classesAsked, showClasses } from "./classes.js";
import { numberIn, request, setPath, start, tick, ticked, withQuery } from "./parts.js";

const NO_SHEET = "Excel or CSV, with a row for each patient or slide.";
const TIMES = ["time-0", "time-1", "time-2"];
const fields = $("study-form").elements;
const turn = turns();
let columns = [], reading;

const columnIn = (id) => columns.find(({ name }) => name === $(id).value);

const kindAsked = () => ($("outlines").value.trim() ? "outlines" : fields.kind.value);

function showKind(form) {
  const kind = kindAsked();
  $("outlining").hidden = kind !== "outlines";
  $("no-sheet").hidden = kind === "outlines" || columns.length > 0;
  for (const part of document.querySelectorAll("[data-kinds]")) {
    part.hidden = part.disabled = !columns.length || !part.dataset.kinds.includes(kind);
  }
  const column = columnIn("label_column");
  showClasses(column, kind === "grades", form);
  $("label_column").setCustomValidity(column && !column.values ? "Choose a column with fewer values." : "");
}

function showHospitals({ external = [], split_by = "" } = {}) {
  const column = columnIn("hospital");
  $("hospitals").hidden = !column;
  $("by-hospital").checked = Boolean(split_by);
  $("external").replaceChildren(...(column?.values ?? []).map(([value, rows]) => {
    const rule = `${column.name}=${value}`;
    return tick(`${value} (${count(rows)})`, rule, external.includes(rule));
  }));
}

async function readSheet(form = {}) {
  const current = turn(), path = $("labels").value.trim();
  $("sheet-told").textContent = path ? "Reading…" : NO_SHEET;
  const sheet = path ? await ask(withQuery("sheet", { path })) : {};
  if (!current()) return;
  columns = sheet.columns ?? [];
  $("labels").setCustomValidity(sheet.problem ?? "");
  $("sheet-told").className = sheet.problem ? "warning" : "muted";
  if (path) $("sheet-told").textContent = sheet.problem ?? `It has ${count(sheet.rows)} rows and ${count(columns.length)} columns.`;
  $("question").hidden = !columns.length;

  const { clinical = [], external = [], time_column: times = [] } = form;
  const hospital = form.split_by || columns.find(({ name }) => external[0]?.startsWith(`${name}=`))?.name;
  const chosen = { ...form, ...Object.fromEntries(TIMES.map((id, n) => [id, times[n]])), hospital };
  const options = columns.map(({ name, examples }) => [name, `${name} (${examples.join(", ") || "empty"})`]);
  for (const select of document.querySelectorAll("[data-columns]")) {
    fillSelect(select, [["", select.required ? "Choose…" : "None"], ...options], chosen[select.id] ?? "");
  }
  $("clinical").replaceChildren(...columns.map(({ name }) => tick(name, name, clinical.includes(name))));
  $("more").open = Boolean(clinical.length || hospital);
  showKind(form);
  showHospitals(form);
}

// The inverse of `asked`. What the command asked on the way, it asks again.
export function fillStudy(form) {
  for (const id of ["data", "labels", "outlines"]) setPath(id, form[id]);
  for (const id of ["name", "source_microns_per_pixel"]) $(id).value = form[id] ?? "";
  fields.kind.value = form.event_column ? "survival" : form.number_column ? "number" : form.grades?.length ? "grades" : "diagnosis";
  location.hash = "study";
  return (reading = readSheet(form));
}

function asked() {
  const files = Object.fromEntries(["data", "labels", "outlines"].map((id) => [id, $(id).value.trim()]));
  const form = { ...files, name: $("name").value, source_microns_per_pixel: numberIn("source_microns_per_pixel") };
  if (!columns.length) return form;
  const classes = () => ({ label_column: $("label_column").value, ...classesAsked() });
  const answer = {
    diagnosis: classes,
    grades: classes,
    number: () => ({ number_column: $("number_column").value }),
    survival: () => ({ event_column: $("event_column").value, time_column: TIMES.map((id) => $(id).value).filter(Boolean) }),
    outlines: () => ({ clinical: [] }),
  }[kindAsked()]();
  const split_by = $("by-hospital").checked ? $("hospital").value : "";
  return { ...form, clinical: ticked($("clinical")), external: ticked($("external")), split_by, ...answer };
}

$("labels").onchange = () => (reading = readSheet());
$("kinds").onchange = $("outlines").onchange = $("label_column").onchange = () => showKind();
$("hospital").onchange = () => showHospitals();
$("demo").onclick = async () => {
  $("sheet-told").textContent = "Drawing the demo's patients…";
  $("demo").disabled = true;
  const form = await request("demo", {});
  $("demo").disabled = false;
  await (form ? fillStudy(form) : readSheet());
  if (form) $("study-form").querySelector(".primary").focus();
};
$("study-form").onsubmit = async (event) => {
  event.preventDefault();
  await reading;
  if ($("study-form").reportValidity()) start("check", asked());
};
readSheet();
