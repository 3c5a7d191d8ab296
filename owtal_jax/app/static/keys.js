// Every key, the button that does the same, and the list that shows them.

import { $, element } from "./dom.js";
import { view } from "./views.js";

const NAMES = {
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
  Escape: "Esc",
  PageUp: "PgUp",
  PageDown: "PgDn",
};
const bound = [];

const shown = (key) => key.replace(/\w+$/, (name) => NAMES[name] ?? name);

/**
 * Binds keys in the given views, or in all for null. A line is [text, ...commands], and a command
 * is {key, run, also, button, repeats}: `also` is a second key, and `repeats` lets it be held down.
 */
export function bind(title, views, lines) {
  const rows = lines.flatMap(([text, ...commands]) => {
    for (const command of commands) {
      bound.push({ ...command, views });
      if (!command.button) continue;
      $(command.button).onclick = () => command.run();
      $(command.button).title = `${text} (${shown(command.key)})`;
    }
    const keys = commands.map(({ key }) => element("kbd", {}, shown(key)));
    return [element("dt", {}, ...keys), element("dd", {}, text)];
  });
  const part = element("div", {}, element("h3", {}, title), element("dl", {}, ...rows));
  $("key-list").insertBefore(part, views ? null : $("key-list").firstChild);
}

// Shift is part of a symbol's own name, on whichever keyboard.
function nameOf({ key, ctrlKey, metaKey, shiftKey }) {
  const name = key === " " ? "Space" : key.length === 1 ? key.toUpperCase() : key;
  const shift = shiftKey && /^[A-Z]/.test(name) ? "Shift+" : "";
  return `${ctrlKey || metaKey ? "Ctrl+" : ""}${shift}${name}`;
}

function belongsTo(target, name) {
  if (target.matches("input:not([type=checkbox])")) return true;
  if (target.matches("select")) return /^(Arrow|Page|Space|Enter|Home|End)/.test(name);
  return target.matches("button, a, input") && ["Space", "Enter"].includes(name);
}

document.addEventListener("keydown", (event) => {
  if (!event.key || event.isComposing || document.querySelector("dialog[open]")) return;
  if (event.altKey) return;
  const name = nameOf(event);
  if (belongsTo(event.target, name)) {
    if (name === "Escape") event.target.blur();
    return;
  }
  const command = bound.find(({ key, also, views }) =>
    (key === name || also === name) && (views?.includes(view) ?? true)
  );
  if (!command) return;
  event.preventDefault();
  if (command.repeats || !event.repeat) command.run();
});
