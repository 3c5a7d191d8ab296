// The keys and buttons of the Videos view.

import { $, setText } from "./dom.js";
import { cancelDrag } from "./dragging.js";
import { bind } from "./keys.js";
import { sort, step } from "./list.js";
import * as marking from "./marking.js";
import { dismiss, say } from "./notices.js";
import { changeSpeed, goTo, playStretch, seek, timeline, togglePlay, zoomTo } from "./playback.js";
import { searchLike } from "./search.js";
import { onVideo, select, selected, video } from "./video.js";

let begun = null; // Where a new segment starts, until its end is given.

const ifLoaded = (run) => () => video && run();
const ifSelected = (run) => () => {
  if (selected()) run(selected());
  else say("Select a segment first: click it, or press ↓.");
};
const ifTimed = (run) =>
  ifSelected((item) => {
    if (item.start === null) say("This label is of the whole video, and has no times.");
    else run(item);
  });

const skip = (key, seconds) => ({ key, repeats: true, run: () => seek(timeline.time + seconds()) });
const nudge = (key, seconds) => ({
  key,
  repeats: true,
  run: ifTimed((item) => marking.retime(item, marking.shifted(item, seconds))),
});
const setEdge = (edge) =>
  ifTimed((item) => {
    marking.retime(item, { ...item, [item.end === null ? "start" : edge]: timeline.time });
  });

function selectNext(by) {
  const { items } = video;
  const isAhead = (item) => by * ((item.start ?? 0) - timeline.time) >= 0;
  const nearest = by > 0
    ? items.find(isAhead) ?? items.at(-1)
    : items.findLast(isAhead) ?? items[0];
  const item = selected() ? items[items.indexOf(selected()) + by] : nearest;
  if (!item) return;
  select(item);
  goTo(item);
}

function begin(time) {
  begun = time;
  timeline.mark(time === null ? null : { start: time, end: time });
  setText("add-text", time === null ? "New segment" : "End it here");
}

async function addSegment() {
  if (begun === null) {
    say("Go to where the segment ends and press N again. Esc cancels.");
    return begin(timeline.time);
  }
  const stretch = { start: Math.min(begun, timeline.time), end: Math.max(begun, timeline.time) };
  timeline.mark(stretch);
  await marking.add(stretch);
  begin(null);
}

function letGo() {
  begin(null);
  cancelDrag();
  dismiss();
  select(null);
}

const addPoint = () => marking.add({ start: timeline.time, end: null });

bind("Watching", ["videos"], [
  ["Play or pause", { key: "Space", button: "play", run: togglePlay }],
  ["Go by a second", skip("ArrowLeft", () => -1), skip("ArrowRight", () => 1)],
  ["Go by 0.1 s", skip("Shift+ArrowLeft", () => -0.1), skip("Shift+ArrowRight", () => 0.1)],
  [
    "Go by a tenth of the view",
    skip("PageDown", () => -timeline.shown / 10),
    skip("PageUp", () => timeline.shown / 10),
  ],
  ["Go to the start or end", skip("Home", () => -Infinity), skip("End", () => Infinity)],
  [
    "Slower or faster",
    { key: "[", run: () => changeSpeed(-1) },
    { key: "]", run: () => changeSpeed(1) },
  ],
  [
    "Zoom in, out, or to fit",
    { key: "+", also: "=", button: "zoom-in", run: () => timeline.zoom(2) },
    { key: "-", button: "zoom-out", run: () => timeline.zoom(0.5) },
    { key: "0", button: "zoom-all", run: () => timeline.view(0, Infinity) },
  ],
]);

bind("Videos", ["videos"], [
  [
    "Next or previous video",
    { key: "J", button: "next", run: () => step(1) },
    { key: "K", button: "previous", run: () => step(-1) },
  ],
  ["Checked: every action in it is marked", {
    key: "C",
    button: "checked",
    run: ifLoaded(marking.toggleChecked),
  }],
  ["Accept all named proposals, mark checked, and go to the next", {
    key: "D",
    button: "done",
    run: ifLoaded(() => marking.finish(marking.acceptable())),
  }],
  ["The same, but accept none", { key: "Shift+D", run: ifLoaded(() => marking.finish([])) }],
  ["Filter the list", { key: "L", run: () => $("filter").select() }],
  ["Sort it again, least certain first", { key: "S", button: "sort", run: sort }],
]);

bind("Segments and points", ["videos"], [
  [
    "Select the next or previous",
    { key: "ArrowDown", repeats: true, run: ifLoaded(() => selectNext(1)) },
    { key: "ArrowUp", repeats: true, run: ifLoaded(() => selectNext(-1)) },
  ],
  ["Play it", { key: "P", run: ifTimed(playStretch) }],
  ["Zoom to it", { key: "Z", run: ifTimed((item) => zoomTo(item, 4)) }],
  ["Accept", { key: "A", button: "accept", run: ifSelected(marking.accept) }],
  ["Reject or remove", {
    key: "X",
    also: "Delete",
    button: "reject",
    run: ifSelected(marking.reject),
  }],
  ["Rename", { key: "R", button: "rename", run: ifSelected(marking.rename) }],
  [
    "Start or end it at the playhead",
    { key: "I", run: setEdge("start") },
    { key: "O", run: setEdge("end") },
  ],
  ["Move it by 0.1 s", nudge(",", -0.1), nudge(".", 0.1)],
  ["Move it by a second", nudge("<", -1), nudge(">", 1)],
  ["Begin a new segment; again to end it", {
    key: "N",
    button: "add-segment",
    run: ifLoaded(addSegment),
  }],
  ["Add a point", { key: "M", button: "add-point", run: ifLoaded(addPoint) }],
  ["Find similar in all videos", {
    key: "F",
    button: "similar",
    run: ifTimed((item) => searchLike(video.id, item)),
  }],
  ["Cancel, or select nothing", { key: "Escape", run: letGo }],
]);

onVideo(() => video || begin(null));
