// The table in which a column's values become classes or grades, are merged, or are left out.

import { $, count, fillSelect, fillTable, make } from "../static/common.js";
import { heads } from "./parts.js";

const OUT = "out";
let values = [], ordered = false;

const selects = () => [...$("values").querySelectorAll("select")];

// A choice is the number of the value that one counts as, or of its place among the grades.
function options(own) {
  const ends = (n) => (n ? "" : ", the lowest");
  const offered = ordered
    ? [["", "Choose…"], ...values.map((_, n) => [n, `Place ${n + 1}${ends(n)}`])]
    : values.map((value, n) => [n, n === own ? "A class of its own" : `The same as ${value}`]);
  return [...offered, [OUT, "Left out"]];
}

export function showClasses(column, asGrades, form = {}) {
  values = (column?.values ?? []).map(([value]) => value);
  ordered = asGrades;
  const rows = values.map((value, n) => {
    const rule = form.relabel?.find((each) => each.startsWith(`${value}=`));
    const name = rule ? rule.slice(value.length + 1) : value;
    const place = (ordered ? form.grades ?? [] : values).indexOf(name);
    const select = make("select", { required: true, ariaLabel: `${value} counts as`, onchange: () => showDisease() });
    fillSelect(select, options(n), name ? (place < 0 ? "" : place) : OUT);
    return make("tr", {}, make("th", {}, value), make("td", {}, count(column.values[n][1])), make("td", {}, select));
  });
  fillTable($("values"), heads("Value", "Rows", "Counts as"), rows);
  $("values").hidden = !rows.length;
  $("values-told").textContent = !column ? ""
    : !column.values ? "This column has too many values to be classes. If it holds measurements, choose “a number”."
    : ordered ? "Give each grade its place. Two in one place are merged." : "";
  showDisease(form.positive_class ?? "");
}

// Each value's class, which is empty if it is left out, and the classes in their order.
function chosen() {
  const choices = selects().map((select) => select.value);
  const grade = (choice) => (choice === OUT ? "" : values[choices.indexOf(choice)]);
  // A is the same as B, which may be the same as C.
  const root = (n, seen = []) => (n === OUT ? "" : seen.includes(+n) ? values[Math.min(...seen.slice(seen.indexOf(+n)))] : root(choices[n], [...seen, +n]));
  const names = choices.map((choice, n) => (ordered ? grade(choice) : root(n)));
  const inOrder = ordered ? choices.toSorted((a, b) => (+a || 0) - (+b || 0)).map(grade) : names;
  return { names, classes: [...new Set(inOrder)].filter(Boolean) };
}

function showDisease(disease = $("positive_class").value) {
  const { classes } = chosen();
  const offered = classes.length === 2 && !ordered ? classes : [];
  $("positive").hidden = !offered.length;
  fillSelect($("positive_class"), [["", "As the names suggest"], ...offered.map((name) => [name, name])], offered.includes(disease) ? disease : "");
}

export function classesAsked() {
  const { names, classes } = chosen();
  const relabel = values.flatMap((value, n) => (names[n] === value ? [] : `${value}=${names[n]}`));
  return ordered ? { relabel, grades: classes } : { relabel, positive_class: $("positive_class").value };
}
