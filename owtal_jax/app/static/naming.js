// Asks for a class's name, and offers those in use.

import { $, element } from "./dom.js";
import { state } from "./state.js";

const MAX_CHOICES = 24;
let last = "";
let answer = null;

/** As the server stores it, so that a mark can be edited again before the server has answered. */
export const tidy = (name) => name.normalize("NFC").trim().replace(/\s+/g, " ");

/** Resolves to the name, or to null if the user cancels. */
export function askName(title, suggestion = last, guesses = []) {
  const names = [...new Set([...guesses, ...state.classes])];
  const offer = (typed) => {
    const fitting = names.filter((name) => name.toLowerCase().includes(typed.toLowerCase()));
    const choice = (name) => element("button", { type: "button", onclick: () => end(name) }, name);
    $("naming-choices").replaceChildren(...fitting.slice(0, MAX_CHOICES).map(choice));
  };
  offer("");
  $("naming-title").textContent = title;
  $("naming-input").value = suggestion;
  $("naming-input").oninput = ({ target }) => offer(tidy(target.value));
  $("naming").showModal();
  $("naming-input").select();
  return new Promise((resolve) => answer = resolve);
}

function end(name) {
  last = name ?? last;
  $("naming").close();
  answer(name);
}

$("naming-form").onsubmit = (event) => {
  event.preventDefault();
  end(tidy($("naming-input").value));
};
$("naming-cancel").onclick = $("naming").oncancel = () => end(null);
