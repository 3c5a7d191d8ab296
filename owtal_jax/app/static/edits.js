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

/** The same promise until there is another edit. */
export const whenSaved = () => queue;

/** Resolves to whether it was saved. `what` names it for the user, as in "accept jump". */
export const edit = (changes, what) => planEdit(() => ({ changes, what }));

/** For an edit that depends on earlier ones: `plan` gives it, or nothing, once they are saved. */
export function planEdit(plan) {
  return enqueue(async () => {
    const { changes, what } = await plan() ?? {};
    if (!changes) return false;
    const { undo } = await post("edit", { changes });
    if (undo.length) {
      done.push({ changes: undo, what });
      undone.length = 0;
    }
    say(`Saved: ${what}.`);
    return true;
  });
}

/** Each resolves to the changes that it made, or to false if it failed. */
export const undo = () => reverse(done, undone, "Undone", "Nothing to undo.");
export const redo = () => reverse(undone, done, "Redone", "Nothing to redo.");

function reverse(from, to, verb, ifEmpty) {
  return enqueue(async () => {
    if (hasFailed) return false; // It was meant for the edit that has failed meanwhile.
    if (!from.length) {
      say(ifEmpty);
      return [];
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
  return queue = showSaving(queue.then(send).catch(fail));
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
  $("saved").textContent = hasFailed ? "Not saved" : waiting ? "Saving…" : "Saved";
  $("saved").className = hasFailed ? "failed" : waiting ? "waiting" : "";
  $("undo").disabled = !done.length;
  $("redo").disabled = !undone.length;
}

addEventListener("beforeunload", (event) => waiting && event.preventDefault());
