// What the viewer's screens share: the results' words, and the place in the address.

import { $, ask, count, make, trouble } from "./common.js";

export const about = await ask("about");
if (about.problem) {
  trouble(about.problem);
  throw new Error(about.problem);
}
export const title = (column) => (Object.hasOwn(about.titles, column) ? about.titles[column] : column);
export const counted = (number, level) => `${count(number)} ${about.levels[level].nouns[number === 1 ? 0 : 1]}`;
export const choices = (column) => (Object.hasOwn(about.choices, column) ? about.choices[column] : null);
export const isWrong = (cells) => ["label", "predicted"].every((column) => about.classes.includes(cells.get(column))) && cells.get("label") !== cells.get("predicted");

export function shown(cell, column) {
  if (column === "cut_off" && place().threshold != null) return cell;
  const isLong = /^-?\d+\.\d{5,}(e-\d+)?$|^\d(\.\d+)?e-\d+$/.test(cell);
  return new Map(choices(column)).get(cell) ?? (!isLong ? cell : Math.abs(cell) < 1e-3 ? Number(cell).toPrecision(1) : Number(cell).toFixed(3));
}

export function place() {
  const start = { view: "cases", level: about.leading, where: about.where };
  try {
    return { ...start, ...Object.fromEntries([...new URLSearchParams(location.hash.slice(1))].map(([k, v]) => [k, JSON.parse(v)])) };
  } catch {
    return start;
  }
}

export function address(changes) {
  const entries = Object.entries({ ...place(), ...changes }).filter(([, value]) => value != null);
  return `#${new URLSearchParams(entries.map(([key, value]) => [key, JSON.stringify(value)]))}`;
}

export const atCase = (level, number, file, tile) => ({ view: "case", level, case: number, file, tile, at: null });

export function pointNavigation() {
  for (const link of document.querySelectorAll("nav a")) link.href = address({ view: link.dataset.view });
}

// Keeps in the address what is already on the screen.
export function note(changes) {
  history.replaceState(null, "", address(changes));
  pointNavigation();
}

// A step in the browser's history, unless it is a `slight` one such as a letter typed.
export function go(changes, slight = false) {
  history[slight ? "replaceState" : "pushState"](null, "", address(changes));
  dispatchEvent(new Event("hashchange"));
}

export function query(more) {
  const { search, where, sort, descending, threshold, start } = place();
  return new URLSearchParams({ q: JSON.stringify({ search, where, sort, descending, threshold, start, ...more }) });
}

// It stays through every screen, until it is dismissed or another about the same thing replaces it.
export function warn(subject, text) {
  const id = `warning-${subject}`;
  $(id)?.remove();
  if (text) $("lasting").append(make("p", { id, className: "warning" }, text, " ", make("button", { onclick: () => warn(subject) }, "Dismiss")));
}

export function picture(file, box) {
  const image = make("img", { loading: "lazy", alt: "", onerror: () => image.remove() });
  image.src = `small/${file}${box ? `?box=${box}` : ""}`;
  return image;
}

// A file or one of its tiles, which leads to its case unless that is `outside` these results.
export function card({ file, level, case: number, name, group, label, likeness, src, tile, pixels, outside }) {
  const lines = [likeness != null && `${likeness.toFixed(2)} alike`, group || name.split("/").pop()];
  const caption = make("figcaption", { title: name }, make("b", {}, label), lines.map((line) => line && make("span", {}, line)));
  const figure = make("figure", {}, pixels && (src ? make("img", { src, alt: "" }) : picture(file)), caption);
  return outside ? figure : make("a", { href: address(atCase(level, number, file, tile)) }, figure);
}

// Okabe and Ito's, as in the report.
export const COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8C8C"];
