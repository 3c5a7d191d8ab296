// Edits go to the server one at a time, in order. It keeps what undo needs, so a reload loses none.

import { post } from "./api.js";
import { $ } from "./dom.js";
import { complain, dismissIfRead, say } from "./notices.js";
import { onState, poll, state } from "./state.js";

let queue = Promise.resolve();
let waiting = 0;
let hasFailed = false;

/** The same promise until there is another edit. */
export const whenSaved = () => queue;

/** Resolves to whether it was saved. `what` names it for the user, as in "accept jump". */
export const edit = (changes, what) => planEdit(() => ({ changes, what }));

/** For an edit that depends on earlier ones: `plan` gives it, or nothing, once they are saved. */
export function planEdit(plan) {
  return enqueue(async () => {
    const planned = await plan();
    return Boolean(planned) && save("edit", planned, planned.what);
  });
}

/** For any other request that changes the labels. */
export const send = (name, body, what) => enqueue(() => save(name, body, what));

async function save(name, body, what) {
  await post(name, body);
  if (what) say(`Saved: ${what}.`);
  return true;
}

/** Each resolves to the videos that it changed, or to false if it failed. */
export const undo = () => reverse("undo", "Undone");
export const redo = () => reverse("redo", "Redone");

function reverse(name, verb) {
  return enqueue(async () => {
    if (hasFailed) return false; // It was meant for the edit that has failed meanwhile.
    const { what, videos } = await post(name);
    say(what ? `${verb}: ${what}.` : `Nothing to ${name}.`);
    return videos;
  });
}

function enqueue(work) {
  hasFailed = false;
  dismissIfRead();
  return queue = showSaving(queue.then(work).catch(fail));
}

export function showSaving(work) {
  waiting++;
  draw();
  return work.finally(() => {
    if (!--waiting) poll();
    draw();
  });
}

function fail({ message }) {
  hasFailed = true;
  say("");
  complain(message.startsWith("Nothing was saved") ? message : `Not saved. ${message}`);
  return false;
}

function draw() {
  const isAltered = state?.labels_error || state?.lost.count;
  const [text, className] = hasFailed
    ? ["Not saved", "failed"]
    : waiting
    ? ["Saving…", "waiting"]
    : isAltered
    ? ["Changed elsewhere", "failed"]
    : ["Saved", ""];
  Object.assign(
    $("saved"),
    { className },
    $("saved").textContent !== text && { textContent: text },
  );
  $("undo").disabled = !waiting && !state?.to_undo;
  $("redo").disabled = !waiting && !state?.to_redo;
}

onState(draw);
addEventListener("beforeunload", (event) => waiting && event.preventDefault());
