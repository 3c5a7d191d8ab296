// The server's state, asked for each second, and who wants to hear of it.

import { latestOnly } from "./api.js";
import { $, setNote } from "./dom.js";

const POLL_MS = 1000;
const getState = latestOnly();
const listeners = [];
const followers = [];
let timer;

export let state = null;

/** Calls `draw` after every answer. */
export const onState = (draw) => listeners.push(draw);

/**
 * Calls `load` whenever videos, labels or proposals have changed and `isWanted()`, one call at a
 * time. A call that fails is made again.
 */
export function onChange(load, isWanted = () => true) {
  followers.push({ load, isWanted, version: null, isBusy: false });
}

export function catchUp() {
  if (state) followers.forEach(follow);
}

async function follow(follower) {
  if (follower.isBusy || follower.version === state.version || !follower.isWanted()) return;
  const { version } = state;
  follower.isBusy = true;
  try {
    await follower.load();
    follower.version = version;
  } catch (error) {
    if (error.status === undefined) throw error;
    return setNote("problem", error.message);
  } finally {
    follower.isBusy = false;
  }
  follow(follower);
}

export async function poll() {
  clearTimeout(timer);
  let answer;
  try {
    answer = await getState("state");
  } catch (error) {
    timer = setTimeout(poll, POLL_MS);
    return setNote("problem", error.message);
  }
  if (!answer) return;
  timer = setTimeout(poll, POLL_MS);
  state = answer;
  setNote("problem", state.work_error);
  $("saved").title = `Edits are saved in ${state.labels}`;
  for (const draw of listeners) draw(state);
  catchUp();
}
