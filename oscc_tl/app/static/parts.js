// What the app's pages share.

import { $, ask, make, trouble } from "../static/common.js";

const POLL_MS = 700;

export const STATES = {
  waiting: "Waiting for its turn", running: "Running", stopping: "Stopping",
  stopped: "Stopped", failed: "Failed", finished: "Finished",
};
export const isActive = (job) => ["waiting", "running", "stopping"].includes(job.status);
export const pause = () => new Promise((resolve) => setTimeout(resolve, POLL_MS));
export const withQuery = (path, values) => `${path}?${new URLSearchParams(values)}`;
export const numberIn = (id) => ($(id).value ? $(id).valueAsNumber : null);
export const heads = (...titles) => titles.map((title) => make("th", {}, title));

// Resolves to the answer or, having shown the problem, to null.
export async function request(path, body) {
  const answer = await ask(path, body);
  trouble(answer.problem ?? "");
  return answer.problem ? null : answer;
}

let starting = false;

// A second click does not start a second job.
export async function start(kind, form) {
  if (starting) return;
  starting = true;
  const job = await request(`start/${kind}`, form);
  starting = false;
  if (job) location.hash = `job/${job.name}`;
}

export const button = (text, onclick, className = "action") => make("button", { type: "button", className, onclick }, text);
export const link = (text, href, className = "action") => make("a", { href, className, target: "_blank" }, text);
export const download = (text, href, className = "action") => make("a", { href, className, download: "" }, text);

export function tick(text, value, checked = false) {
  return make("label", {}, make("input", { type: "checkbox", value, checked }), " ", text);
}
export const ticked = (element) => [...element.querySelectorAll(":checked")].map((box) => box.value);

// The end of a long path says most.
export function setPath(id, path = "") {
  $(id).value = path;
  requestAnimationFrame(() => ($(id).scrollLeft = $(id).scrollWidth));
}
