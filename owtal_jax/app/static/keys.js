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
const held = [];
let isHolding = false;

const hasDialog = () => document.querySelector("dialog[open]");
const shown = (key) => key.replace(/\w+$/, (name) => NAMES[name] ?? name);

/**
 * Binds keys in the given views, or in all for null. A line is [text, ...commands], and a command
 * is {key, run, also, button, repeats}: `also` lists more keys, `run` gets the one pressed,
 * and `repeats` lets it be held down.
 */
export function bind(title, views, lines) {
  const rows = lines.flatMap(([text, ...commands]) => {
    for (const command of commands) {
      bound[views ? "unshift" : "push"]({ ...command, views }); // A view's own come first.
      if (!command.button) continue;
      $(command.button).onclick = () => inTurn(() => command.run(command.key));
      $(command.button).title = `${text} (${shown(command.key)})`;
    }
    const keys = commands.map(({ key }) => element("kbd", {}, shown(key)));
    return [element("dt", {}, ...keys), element("dd", {}, text)];
  });
  const part = element("div", {}, element("h3", {}, title), element("dl", {}, ...rows));
  $("key-list").insertBefore(part, views ? null : $("key-list").firstChild);
}

/** Keys and their buttons wait for `work`, and are dropped if it resolves to false. */
export async function holdKeys(work) {
  isHolding = true;
  if (!await work) held.length = 0;
  isHolding = false;
  while (held.length && !isHolding) {
    held.shift()();
    if (hasDialog()) held.length = 0; // The rest were typed for it, and are no commands.
    await new Promise((resolve) => setTimeout(resolve)); // Each takes effect before the next.
  }
}

function inTurn(run) {
  if (isHolding || held.length) held.push(run);
  else run();
}

// Shift is part of a symbol's own name, and a digit needs none, on whichever keyboard.
function nameOf({ key, code, ctrlKey, metaKey, shiftKey }) {
  if (!shiftKey && code.startsWith("Digit")) key = code.at(-1);
  const name = key === " " ? "Space" : key.length === 1 ? key.toUpperCase() : key;
  const shift = shiftKey && /^[A-Z]/.test(name) ? "Shift+" : "";
  return `${ctrlKey || metaKey ? "Ctrl+" : ""}${shift}${name}`;
}

function belongsTo(target, name) {
  if (target.matches("input:not([type=checkbox])")) return true;
  if (target.matches("select")) return /^(Arrow|Page|Space|Enter|Home|End)/.test(name);
  return target.matches("button, a, input") && ["Space", "Enter"].includes(name);
}

function commandFor(name) {
  const focus = document.activeElement;
  if (hasDialog()) return;
  if (belongsTo(focus, name)) {
    if (name === "Escape") focus.blur();
    return;
  }
  return bound.find(({ key, also, views }) =>
    (key === name || also?.includes(name)) && (views?.includes(view) ?? true)
  );
}

document.addEventListener("keydown", (event) => {
  if (!event.key || event.isComposing || event.altKey) return;
  const name = nameOf(event);
  const command = commandFor(name);
  if (!command) return;
  event.preventDefault();
  // By its turn, an earlier key may have moved the focus or opened another view.
  if (command.repeats || !event.repeat) inTurn(() => commandFor(name)?.run(name));
});
