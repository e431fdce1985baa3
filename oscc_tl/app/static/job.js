// One job: how far it is, and then its failure, its question or its result.

import { $, make } from "../static/common.js";
import { RESULTS, toldBy } from "./outcomes.js";
import { button, isActive, pause, request, start, STATES, tick, ticked } from "./parts.js";
import { fillScoring } from "./scoring.js";
import { fillStudy } from "./study.js";

const FILL = { check: fillStudy, train: fillStudy, score: fillScoring };
const CHECK_TITLES = { finished: "3. Check the plan", failed: "This cannot run yet", stopped: "The check was stopped" };

function titleOf({ kind, name, status, question }) {
  if (question) return "One question";
  if (kind === "check") return CHECK_TITLES[status] ?? "Checking your files";
  return `${name}: ${STATES[status].toLowerCase()}`;
}

function showProgress(job) {
  const [step, share, left] = (job.status === "running" && job.progress) || [];
  const isPlanned = job.notices.some(({ code }) => code === "plan_line");
  const between = job.kind === "check" ? "Reading the files. The first time, the network is downloaded too."
    : isPlanned ? "Working. The scores and the report come last." : "Starting…";
  const doing = job.status === "running" ? step ?? between : `${STATES[job.status]}…`;
  if ($("step").textContent !== doing) $("step").textContent = doing;
  if (step) $("progress").value = share;
  else $("progress").removeAttribute("value");
  const far = step ? `${[`${Math.round(100 * share)}%`, left].filter(Boolean).join(", ")}. ` : "";
  $("share").textContent = `${far}You may close this tab. The work goes on while the app's own window is open.`;
}

function questionOf(job) {
  const { setting, offers, several } = job.question;
  const boxes = offers.map(([value, meaning]) => {
    const label = Object.assign(tick(meaning, value), { className: "offer" });
    Object.assign(label.firstChild, several ? {} : { type: "radio", name: "answer", required: true });
    return label;
  });
  const form = make("form", {}, make("fieldset", {}, make("legend", {}, several ? "Tick all that hold" : "Choose what holds"), boxes), make("button", { className: "primary" }, "Go on"));
  form.onsubmit = async (event) => {
    event.preventDefault();
    const values = ticked(form), earlier = job.asked[setting];
    if (!values.length) return boxes[0].firstChild.focus();
    const answer = Array.isArray(earlier) ? [...earlier, ...values] : values[0];
    await request(`forget/${job.name}`, {});
    start(job.kind === "train" ? "check" : job.kind, { ...job.asked, [setting]: answer });
  };
  return form;
}

function actionsOf(job) {
  const act = (action, then = () => dispatchEvent(new Event("hashchange"))) => async () => (await request(`${action}/${job.name}`, {})) && then();
  const change = () => FILL[job.kind](job.asked);
  if (isActive(job)) return [job.kind === "check" ? button("Cancel", act("stop", change)) : button("Stop", act("stop"))];
  const isEnded = job.status === "finished";
  return [
    job.kind in FILL && (!isEnded || job.kind === "check") && button("Change the choices", change),
    !isEnded && !job.written && job.kind !== "check" && button("Remove from the list", act("forget", () => (location.hash = "runs"))),
    !isEnded && !job.question && (job.status === "stopped" ? button("Resume", act("resume"), "primary") : button("Try again", act("resume"))),
  ].filter(Boolean);
}

async function showState(job, current) {
  const result = job.status === "finished" && (await request(`result/${job.name}`));
  if (!current()) return;
  const { actions = [], parts = [] } = result ? RESULTS[job.kind](result, job) : {};
  const hadFocus = $("job-actions").contains(document.activeElement);
  $("job-title").textContent = document.title = titleOf(job);
  $("job-actions").replaceChildren(...actionsOf(job), ...actions.filter(Boolean));
  $("working").hidden = !isActive(job);
  $("outcome").replaceChildren(...[
    job.status === "stopped" && job.kind === "train" && make("p", {}, "It will go on from its last finished step."),
    job.failure && make("p", { className: job.question ? "warning" : "warning failure", role: "alert" }, job.failure),
    job.question && questionOf(job),
    ...parts,
  ].filter(Boolean));
  if (hadFocus) $("job-title").focus();
}

export async function showJob(current, name) {
  for (const id of ["job-title", "job-actions", "outcome", "told"]) $(id).replaceChildren();
  $("working").hidden = true;
  let status, told;
  while (current()) {
    const job = await request(`job/${name}`);
    if (!job || !current()) return;
    if (isActive(job)) showProgress(job);
    if (status !== (status = job.status)) await showState(job, current);
    if (current() && job.kind !== "check" && told !== (told = `${job.notices.length} ${status}`)) $("told").replaceChildren(...toldBy(job));
    if (!isActive(job)) return;
    await pause();
  }
}
