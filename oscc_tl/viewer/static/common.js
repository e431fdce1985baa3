// What any page on this server needs: building elements, and asking the server.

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
  return { problem: stopped ? "oscc-tl has stopped. Start it again, and open its new address." : "That failed. The terminal may say why." };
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

export const count = (number) => number.toLocaleString("en");
