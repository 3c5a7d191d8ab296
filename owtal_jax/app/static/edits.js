// Edits go to the server one at a time, in order. Each answer says how to undo it.

import { post } from "./api.js";
import { $ } from "./dom.js";
import { complain, dismissIfRead, say } from "./notices.js";
import { poll, state } from "./state.js";

const done = [];
const undone = [];
let queue = Promise.resolve();
let waiting = 0;
let hasFailed = false;

export const whenSaved = () => queue;

/** Resolves to whether it was saved. `what` names it for the user, as in "accept jump". */
export function edit(changes, what) {
  return enqueue(async () => {
    const { undo } = await post("edit", { changes });
    if (undo.length) {
      done.push({ changes: undo, what });
      undone.length = 0;
    }
    say(`Saved: ${what}.`);
    return true;
  });
}

/** Each resolves to the changes that it made, or to false. */
export const undo = () => reverse(done, undone, "Undone", "Nothing to undo.");
export const redo = () => reverse(undone, done, "Redone", "Nothing to redo.");

function reverse(from, to, verb, ifEmpty) {
  return enqueue(async () => {
    if (!from.length) {
      say(ifEmpty);
      return false;
    }
    const { changes, what } = from.at(-1);
    const answer = await post("edit", { changes }).catch((error) => {
      if (error.status === 409 && !state.labels_error) from.pop(); // It would bar all before it.
      throw error;
    });
    from.pop();
    to.push({ changes: answer.undo, what });
    say(`${verb}: ${what}.`);
    return changes;
  });
}

function enqueue(send) {
  hasFailed = false;
  dismissIfRead();
  waiting++;
  draw();
  queue = queue.then(send).catch(fail).finally(() => {
    if (!--waiting) poll();
    draw();
  });
  return queue;
}

function fail({ message }) {
  hasFailed = true;
  say("");
  complain(message.startsWith("Nothing was saved") ? message : `Not saved. ${message}`);
  return false;
}

function draw() {
  $("saved").textContent = hasFailed ? "Not saved" : waiting ? "Saving…" : "Saved";
  $("saved").className = hasFailed ? "failed" : waiting ? "waiting" : "";
  $("undo").disabled = !done.length;
  $("redo").disabled = !undone.length;
}

addEventListener("beforeunload", (event) => waiting && event.preventDefault());
