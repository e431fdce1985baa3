// What the views share: building elements, asking the server, and the place in the address.

export const $ = (id) => document.getElementById(id);

// Children that are strings become text nodes, so a user's text is never read as HTML.
export function make(tag, properties = {}, ...children) {
  const { style, ...others } = properties;
  const element = Object.assign(document.createElement(tag), others);
  Object.assign(element.style, style);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export function fillSelect(select, options, chosen) {
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.value = chosen;
}

export function fillTable(table, heads, rows) {
  table.replaceChildren(make("thead", {}, make("tr", {}, heads)), make("tbody", {}, rows));
}

export function trouble(message) {
  $("trouble").textContent = message;
  $("trouble").hidden = !message;
}

// Resolves to the server's answer, which has `problem` if it could not do what was asked.
export async function ask(path, body) {
  const post = { method: "POST", keepalive: true, headers: { "Content-Type": "application/json" } };
  const response = await fetch(`api/${path}`, body && { ...post, body: JSON.stringify(body) }).catch(() => null);
  if (response?.ok) return response.json();
  const stopped = !response || response.status === 403;
  return { problem: stopped ? "The viewer has stopped. Start it again, and open its new address." : "That failed. The terminal may say why." };
}

// For slow work, which the server does only while someone keeps asking. Null once it is not wanted.
export async function waitFor(path, wanted, tell) {
  while (wanted()) {
    const answer = await ask(path);
    if (!wanted()) break;
    if (!answer.waiting) return answer;
    tell(answer.waiting);
  }
  return null;
}

// Each call gives a test of whether it is still the latest, so that a late answer is dropped.
export function turns() {
  let latest = 0;
  return () => {
    const mine = ++latest;
    return () => mine === latest;
  };
}

export const about = await ask("about");
export const title = (column) => (Object.hasOwn(about.titles, column) ? about.titles[column] : column);
export const count = (number) => number.toLocaleString("en");
export const counted = (number, level) => `${count(number)} ${about.levels[level].nouns[number === 1 ? 0 : 1]}`;
export const shown = (cell) => (/^-?\d+\.\d{5,}(e-\d+)?$|^\d(\.\d+)?e-\d+$/.test(cell) ? Number(cell).toFixed(3) : cell);
export const isWrong = (cells) => about.classes.includes(cells.get("label")) && !["", cells.get("label")].includes(cells.get("predicted"));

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
export const note = (changes) => history.replaceState(null, "", address(changes));

// A step in the browser's history, unless it is a `slight` one such as a letter typed.
export function go(changes, slight = false) {
  history[slight ? "replaceState" : "pushState"](null, "", address(changes));
  dispatchEvent(new Event("hashchange"));
}

export function query(more) {
  const { search, where, sort, descending, threshold, start } = place();
  return new URLSearchParams({ q: JSON.stringify({ search, where, sort, descending, threshold, start, ...more }) });
}

export function picture(file, box) {
  const image = make("img", { loading: "lazy", alt: "", onerror: () => image.remove() });
  image.src = `small/${file}${box ? `?box=${box}` : ""}`;
  return image;
}

// A file or one of its tiles, which leads to its case unless that is `outside` these results.
export function card({ file, level, case: number, name, label, src, tile, pixels, outside }) {
  const caption = make("figcaption", { title: name }, make("b", {}, label), make("span", {}, name.split("/").pop()));
  const figure = make("figure", {}, pixels && (src ? make("img", { src, alt: "" }) : picture(file)), caption);
  return outside ? figure : make("a", { href: address(atCase(level, number, file, tile)) }, figure);
}

// Okabe and Ito's, as in the report.
export const COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8C8C"];
const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];

export function ramp(share) {
  const at = Math.min(Math.max(share, 0), 1) * (VIRIDIS.length - 1);
  const low = Math.min(Math.floor(at), VIRIDIS.length - 2);
  return `rgb(${VIRIDIS[low].map((from, i) => Math.round(from + (VIRIDIS[low + 1][i] - from) * (at - low)))})`;
}
