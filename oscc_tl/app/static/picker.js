// The dialog behind each Browse button. A browser's own would give a file's content, not its path.

import { $, ask, count, make, turns } from "../static/common.js";
import { setPath, withQuery } from "./parts.js";

const TITLES = {
  folder: "Open the folder, then choose it",
  sheet: "Choose the sheet",
  pictures: "Choose a file, or a folder",
  model: "Choose a run, or a .keras file",
};
const turn = turns();
let wanted, field, last = "";

async function open(...places) {
  const current = turn();
  let folder;
  for (const path of places) {
    folder = await ask(withQuery("folder", { path, wanted }));
    if (!folder.problem) break;
  }
  if (!current()) return;
  if (folder.problem) return ($("picker-told").textContent = folder.problem);
  $("here").textContent = $("take").value = last = folder.path;
  $("up").disabled = !folder.above;
  $("up").onclick = () => open(folder.above);
  const entry = ({ name, path, opens }) => make("li", {}, make("button", {
    className: opens ? "folder" : "",
    onclick: () => (opens ? open(path) : $("picker").close(path)),
  }, name));
  $("entries").replaceChildren(...folder.entries.map(entry));
  $("picker-told").textContent = [
    folder.pictures && `Pictures directly in this folder: ${count(folder.pictures)}${folder.partial ? " or more" : ""}.`,
    folder.partial && "It is too large to list whole. If what you want is not shown, cancel and type its path.",
    !folder.entries.length && !folder.pictures && "There is nothing to choose here.",
    !folder.above && "The app sees nothing above this folder. For another drive, start it as: oscc-tl app FOLDER.",
  ].filter(Boolean).join(" ");
  ($("entries").querySelector("button") ?? ($("take").hidden ? $("up") : $("take"))).focus();
}

for (const browse of document.querySelectorAll("[data-fills]")) {
  browse.onclick = () => {
    ({ wanted, fills: field } = browse.dataset);
    $("picker-title").textContent = TITLES[wanted];
    $("take").hidden = !["folder", "pictures"].includes(wanted);
    $("entries").replaceChildren();
    $("picker").returnValue = $("take").value = "";
    $("picker").showModal();
    // A sheet usually lies beside the folder of pictures that was just chosen.
    open(...[$(field).value, last].filter(Boolean), "");
  };
}

$("picker").onclose = () => {
  const path = $("picker").returnValue;
  if (!path) return;
  if (path === last) last += "/..";
  setPath(field, path);
  $(field).dispatchEvent(new Event("change"));
};

$("picker").onkeydown = (event) => {
  const way = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  const next = way && event.target.closest("li")?.[way];
  if (!next) return;
  event.preventDefault();
  next.firstChild.focus();
};
