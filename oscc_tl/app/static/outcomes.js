// What a finished job shows: the plan of a check, the scores of a run, or the patients' calls.

import { count, fillTable, make } from "../static/common.js";
import { button, download, heads, link, start } from "./parts.js";
import { fillScoring } from "./scoring.js";
import { fillStudy } from "./study.js";

// The other lines of a plan are for those who ask.
const FIRST_LINES = ["External", "Survival", "Number", "Outlines", "Outside", "Tiles", "Split", "Time"];
const DEMO = "The demo's patients are synthetic, and its network has random weights, so that nothing is downloaded. Your own pictures get a published network.";

const heading = (text) => make("h3", {}, text);
const warning = (text) => make("p", { className: "warning" }, text);
const folded = (title, ...parts) => make("details", {}, make("summary", {}, title), ...parts);
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const inDemo = ({ code }, job) => job.is_demo && code === "frozen_at_random";
const warningsOf = (job) => job.notices.filter(({ warns }) => warns).map((notice) => warning(inDemo(notice, job) ? DEMO : notice.text));
const linesOf = (job) => job.notices.filter(({ code }) => code === "plan_line").map(({ values }) => values);

function lineTable(lines) {
  const rows = lines.map(({ heading, words }) => make("tr", {}, make("th", {}, heading), make("td", {}, words)));
  return make("table", { className: "lines" }, make("tbody", {}, rows));
}

function table(titles, rows, className = "") {
  const element = make("table", { className });
  fillTable(element, heads(...titles), rows.map(([first, ...cells]) => make("tr", {}, make("th", {}, first), cells.map((cell) => (cell.nodeName === "TD" ? cell : make("td", {}, cell))))));
  return element;
}

function commands(lines) {
  const copy = button("Copy", () => navigator.clipboard.writeText(lines.join("\n")).then(() => (copy.textContent = "Copied")), "");
  return [...lines.map((line) => make("code", {}, line)), copy];
}

// What the command has said so far, and how to give it in a terminal.
export function toldBy(job) {
  const lines = linesOf(job), warnings = warningsOf(job);
  const isOpen = job.status !== "finished" || job.kind !== "train";
  return [
    ...(isOpen ? warnings : [warnings.length && folded(`Warnings about the data (${warnings.length})`, ...warnings)]),
    lines.length && (isOpen ? lineTable(lines) : folded("The plan", lineTable(lines))),
    job.commands.length && folded("The same as a command", ...commands(job.commands)),
    job.written && make("p", { className: "muted" }, `Its files are in ${job.out}.`),
  ].filter(Boolean);
}

function check(plan, job) {
  const lines = linesOf(job), isFirst = ({ heading }) => FIRST_LINES.includes(heading);
  const [groups] = plan.nouns, shown = (row) => row.filter((_, n) => n !== 1 || groups);
  const classes = plan.classes.map(([name, ...sizes]) => shown([name, ...sizes.map(count)]));
  const example = ({ name, facts, picture }, n) => make("figure", {},
    picture && make("img", { src: `example/${job.name}/${n}`, alt: `The picture ${name}` }),
    make("figcaption", {}, make("b", {}, name), facts));
  const remarks = job.notices.filter(({ code, warns }) => !warns && !["plan_line", "joined", "joined_example"].includes(code));
  const joined = job.notices.find(({ code }) => code === "joined");
  const who = make("section", {},
    make("p", { className: "lead" }, plan.cohort),
    classes.length > 0 && table(shown(["Class", ...plan.nouns]).map(capital), classes, "numbers"),
    heading("Is each of these joined to the right patient and answer?"),
    joined && make("p", { className: "muted" }, joined.text),
    make("div", { className: "gallery" }, plan.examples.map(example)),
    heading("Left out"),
    plan.left_out.length ? plan.left_out.map(([reason, many, names]) => folded(`${capital(reason)}: ${count(many)}`, make("p", {}, names))) : make("p", {}, "No one."));
  const how = make("section", {},
    warningsOf(job),
    remarks.map(({ text }) => make("p", {}, text)),
    lineTable(lines.filter(isFirst)),
    folded("The method and the network", lineTable(lines.filter((line) => !isFirst(line)))),
    heading("The same as a command"),
    commands([plan.command]));
  return {
    actions: [button(`Start “${plan.name}”`, () => start("train", job.asked), "primary")],
    parts: [make("div", { className: "columns" }, who, how)],
  };
}

function train(run, job) {
  const next = (text, action) => [make("p", {}, action, " ", text)];
  return {
    actions: [link("Look at the cases", `view/${job.name}/`), run.report && link("Open the report", `file/${job.name}/report.html`, "action primary")],
    parts: [
      make("p", { className: "lead" }, capital(run.end_point)),
      make("pre", {}, run.scores.join("\n")),
      ...run.doubts.map(warning),
      heading("What next"),
      ...next("gives each a page to print.", button("Score a new patient", () => fillScoring({ run: job.out }), "link")),
      ...(run.report ? next("are the report, figures, tables and Methods, which name no patient. Keep the rest of the run's folder to yourself.", download("The files that can be sent", `send/${job.name}`, "")) : []),
      ...next("writes one file, with which a colleague can score their own patients.", button("Export the model", () => start("export", { name: `${job.name} export`, run: job.out }), "link")),
      ...(job.asked.data ? next("begins from this run's choices.", button("Ask another question", () => fillStudy(job.asked), "link")) : []),
    ],
  };
}

function score({ patients }, job) {
  const row = ({ name, page, call, facts, cautions }) => [
    link(name, `file/${job.name}/${page}`, ""),
    make("b", {}, call),
    facts.slice(0, 2).map(([title, cell]) => make("small", {}, `${title}: ${cell}`)),
    make("td", { className: "caution" }, cautions.join(" ")),
  ];
  return {
    actions: [download("Save the table", `file/${job.name}/scores.csv`), link("Look at the cases", `view/${job.name}/`)],
    parts: [make("p", {}, "Each name opens a page that prints on one sheet."), table(["Name", "Answer", "Scores", "Caution"], patients.map(row))],
  };
}

function exported({ files: [model, card] }, job) {
  return {
    actions: [download("Save its card", `file/${job.name}/${card}`), download("Save the model", `file/${job.name}/${model}`, "action primary")],
    parts: [make("p", {}, "The model holds no name or picture of a patient. A colleague chooses it under “Score a new patient”. Its card says how it was trained, how it scored and under which licence it may be passed on.")],
  };
}

export const RESULTS = { check, train, score, export: exported };
