// The page that scores new patients.

import { $, ask, fillSelect, turns } from "../static/common.js";
import { numberIn, request, setPath, start, withQuery } from "./parts.js";

const SCALES = ["microns_per_pixel", "training_microns_per_pixel"];
const turn = turns();

function showOwnRun() {
  $("own-run").value = $("run").value;
  $("own-run").selectedIndex = Math.max($("own-run").selectedIndex, 0);
}

async function readModel() {
  const current = turn(), path = $("run").value.trim();
  const model = path ? await ask(withQuery("model", { path })) : {};
  if (!current()) return;
  const clinical = model.clinical?.join(", ");
  showOwnRun();
  $("run").setCustomValidity(model.problem ?? "");
  $("model-told").className = model.problem ? "warning" : "muted";
  $("model-told").textContent = model.problem ?? (path && `It tells: ${model.end_point}.`);
  $("new-labels").required = Boolean(clinical);
  $("sheet-need").textContent = clinical ? `the model needs their ${clinical}` : "optional";
  $("training-scale").hidden = Boolean(model.has_scale);
  if (model.examples && !$("images").value) setPath("images", model.examples);
}

export function fillScoring(form) {
  setPath("run", form.run);
  setPath("images", form.images);
  setPath("new-labels", form.labels);
  for (const id of ["patient", ...SCALES]) $(id).value = form[id] ?? "";
  location.hash = "scoring";
  readModel();
}

export async function showScoring() {
  const runs = (await request("runs"))?.jobs.filter(({ kind, status }) => kind === "train" && status === "finished") ?? [];
  fillSelect($("own-run"), [["", "Choose…"], ...runs.map(({ out, name }) => [out, name])]);
  showOwnRun();
  $("own-runs").hidden = !runs.length;
}

$("run").onchange = readModel;
$("own-run").onchange = () => {
  setPath("run", $("own-run").value);
  readModel();
};
$("scoring-form").onsubmit = (event) => {
  event.preventDefault();
  const [run, images, patient, labels] = ["run", "images", "patient", "new-labels"].map((id) => $(id).value.trim());
  const scales = Object.fromEntries(SCALES.map((id) => [id, $(id).parentNode.hidden ? null : numberIn(id)]));
  start("score", { name: `scores ${patient}`, run, images, patient, labels, ...scales });
};
