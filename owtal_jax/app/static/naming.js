// Asks for a class's name, and offers those in use.

import { classes, completed, spelling, spelt, tidy } from "./classes.js";
import { $, element, setText } from "./dom.js";

const MAX_CHOICES = 24;
const NO_NAME = /^(unknown|none|null|nan|n\/?a|[-–—])$/i; // A label file reads these otherwise.
let last = "";
let asked = null; // {names, isFree, resolve}

const typed = () => tidy($("naming-input").value);

/**
 * Resolves to the name, or to null if the user cancels. Enter takes the class that the text begins,
 * or spells otherwise, unless the name `isFree`.
 */
export function askName(title, { suggestion = last, guesses = [], isFree = false } = {}) {
  return new Promise((resolve) => {
    asked = { names: [...new Set([...guesses, ...classes()])], isFree, resolve };
    $("naming-title").textContent = title;
    $("naming-input").value = suggestion;
    offer("");
    $("naming").showModal();
    $("naming-input").select();
  });
}

const meant = () => asked.isFree ? typed() : spelt(typed()) ?? completed(typed()) ?? typed();

function offer(filter) {
  const fitting = asked.names.filter((name) => spelling(name).includes(spelling(filter)));
  const choice = (name) => element("button", { type: "button", onclick: () => end(name) }, name);
  $("naming-choices").replaceChildren(...fitting.slice(0, MAX_CHOICES).map(choice));
  $("naming-new").hidden = asked.isFree || !completed(typed());
  setText("naming-new", `New class “${typed()}”`);
  setText("naming-save", meant() === typed() ? "Save" : `Use “${meant()}”`);
  $("naming-input").setCustomValidity(NO_NAME.test(meant()) ? "Give the action a name." : "");
}

function end(name) {
  last = name ?? last;
  $("naming").close();
  asked.resolve(name);
}

$("naming-input").oninput = () => offer(typed());
$("naming-form").onsubmit = (event) => {
  event.preventDefault();
  end(meant());
};
$("naming-new").onclick = () => end(typed());
$("naming-cancel").onclick = $("naming").oncancel = () => end(null);
