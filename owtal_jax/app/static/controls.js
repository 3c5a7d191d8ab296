// The keys and buttons of the Videos view.

import { CLASS_KEYS, classFor } from "./classes.js";
import { $ } from "./dom.js";
import { cancelDrag } from "./dragging.js";
import { send } from "./edits.js";
import { bind } from "./keys.js";
import { sort, step } from "./list.js";
import * as marking from "./marking.js";
import { askName } from "./naming.js";
import { dismiss, say } from "./notices.js";
import * as playback from "./playback.js";
import { frame, timeline } from "./playback.js";
import * as recording from "./recording.js";
import { searchLike } from "./search.js";
import { select, selected, shownItems, video } from "./video.js";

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

const held = (key, run) => ({ key, repeats: true, run: ifLoaded(run) });
const skip = (key, seconds) => held(key, () => playback.skip(seconds()));
const nudge = (key, by) =>
  held(key, ifTimed((item) => marking.retime(item, marking.shifted(item, by))));
const setEdge = (edge) =>
  ifTimed((item) => {
    const here = video.frames.stretch(frame, frame);
    const changed = item.end === null ? "start" : edge;
    marking.retime(item, { ...item, [changed]: here[changed] });
  });
const showEnd = ({ start, end }) =>
  playback.showFrame(end === null ? video.frames.at(start) : video.frames.lastBefore(end));

function selectNext(by) {
  const items = shownItems();
  const isAhead = (item) => by * (video.frames.at(item.start ?? 0) - frame) >= 0;
  const nearest = by > 0
    ? items.find(isAhead) ?? items.at(-1)
    : items.findLast(isAhead) ?? items[0];
  const item = items.includes(selected()) ? items[items.indexOf(selected()) + by] : nearest;
  if (!item) return;
  select(item);
  playback.goTo(item);
}

function goToDoubt() {
  const { doubts, frames, items, model } = video;
  const time = doubts.find((each) => frames.at(each) > frame) ?? doubts[0];
  if (time === undefined) return say(model ? "The model has no doubt left here." : "No model yet.");
  select(items.find((item) => item.kind === "proposal" && item.start === time));
  playback.seek(time);
}

function recordClass(key) {
  const label = classFor(key);
  if (label) recording.toggle({ label });
  else say(`No class has the key ${key} yet. Add one with Shift+N.`);
}

// Most often it is said of a proposal. Otherwise it is marked as a class's segment is.
function markNoAction() {
  const isRecording = recording.running().some(({ rejected }) => rejected);
  if (selected()?.kind === "proposal" && !isRecording) marking.rejectAll(selected());
  else recording.toggle(marking.NO_ACTION);
}

async function addClass() {
  playback.pause();
  const name = await askName("Add a class", { suggestion: "", isFree: true });
  if (name) send("class", { name }, `add the class ${name}`);
}

function toggleChecked() {
  if (!video.checked) recording.endAll();
  marking.toggleChecked();
}

function finish(accepted) {
  if (video.is_awaited && accepted) return say("Its proposals are still to come. Shift+D goes on.");
  recording.endAll();
  marking.finish(accepted ?? []);
}

function letGo() {
  recording.cancel();
  cancelDrag();
  dismiss();
  select(null);
}

const addPoint = () => marking.add({ start: video.frames.startOf(frame), end: null });

function fold(name) {
  const button = $(`fold-${name}`);
  button.ariaPressed = !$("videos-view").classList.toggle(`no-${name}`);
}

function toggleFullScreen() {
  if (document.fullscreenElement) document.exitFullscreen();
  else document.documentElement.requestFullscreen();
}

bind("Watching", ["videos"], [
  ["Play or pause", { key: "Space", button: "play", run: playback.togglePlay }],
  [
    "Go by a frame",
    held(",", () => playback.stepFrames(-1)),
    held(".", () => playback.stepFrames(1)),
  ],
  ["Go by 0.1 s", skip("Shift+ArrowLeft", () => -0.1), skip("Shift+ArrowRight", () => 0.1)],
  ["Go by a second", skip("ArrowLeft", () => -1), skip("ArrowRight", () => 1)],
  [
    "Go by a tenth of the view",
    skip("PageDown", () => -timeline.shown / 10),
    skip("PageUp", () => timeline.shown / 10),
  ],
  ["Go to the start or end", skip("Home", () => -Infinity), skip("End", () => Infinity)],
  ["Go to the model's next doubt", { key: "G", button: "doubt", run: ifLoaded(goToDoubt) }],
  [
    "Slower or faster",
    { key: "[", run: () => playback.changeSpeed(-1) },
    { key: "]", run: () => playback.changeSpeed(1) },
  ],
  [
    "Zoom in, out, or to fit",
    { key: "+", also: ["="], button: "zoom-in", run: () => timeline.zoom(2) },
    { key: "-", button: "zoom-out", run: () => timeline.zoom(0.5) },
    { key: "Shift+Z", button: "zoom-all", run: () => timeline.view(0, Infinity) },
  ],
  ["Fold the videos", { key: "Shift+L", button: "fold-library", run: () => fold("library") }],
  ["Fold the segments", { key: "Shift+M", button: "fold-marks", run: () => fold("marks") }],
  ["Fold the lanes", { key: "Shift+K", button: "fold-lanes", run: () => fold("lanes") }],
  ["Full screen", { key: "Shift+F", button: "full", run: toggleFullScreen }],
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
    run: ifLoaded(toggleChecked),
  }],
  ["Accept all named proposals, mark checked, and go to the next", {
    key: "D",
    button: "done",
    run: ifLoaded(() => finish(marking.acceptable())),
  }],
  ["The same, but accept none", { key: "Shift+D", run: ifLoaded(() => finish()) }],
  ["Filter the list", { key: "L", run: () => $("filter").select() }],
  ["Sort it again, least certain first", { key: "S", button: "sort", run: sort }],
]);

bind("Segments and points", ["videos"], [
  ["Begin a segment of a class; again to end it. Each lane shows its key", {
    key: CLASS_KEYS[0],
    also: CLASS_KEYS,
    run: (key) => video && recordClass(key),
  }],
  ["Add a class", { key: "Shift+N", button: "add-class", run: addClass }],
  ["Begin a segment to name later; again to end it", {
    key: "N",
    button: "add-segment",
    run: ifLoaded(() => recording.toggle()),
  }],
  ["Add a point", { key: "M", button: "add-point", run: ifLoaded(addPoint) }],
  ["No action here: in the selected proposal, or from here until pressed again", {
    key: "Shift+X",
    button: "no-action",
    run: ifLoaded(markNoAction),
  }],
  [
    "Select the next or previous",
    held("ArrowDown", () => selectNext(1)),
    held("ArrowUp", () => selectNext(-1)),
  ],
  ["Play it", { key: "P", run: ifTimed(playback.playStretch) }],
  ["Go to its last frame", { key: "Shift+End", run: ifTimed(showEnd) }],
  ["Zoom to it", { key: "Z", run: ifTimed((item) => playback.zoomTo(item, 4)) }],
  ["Accept", { key: "A", button: "accept", run: ifSelected(marking.accept) }],
  ["Reject or remove", {
    key: "X",
    also: ["Delete"],
    button: "reject",
    run: ifSelected(marking.reject),
  }],
  ["Rename", { key: "R", button: "rename", run: ifSelected(marking.rename) }],
  [
    "Make this its first or last frame",
    { key: "I", run: setEdge("start") },
    { key: "O", run: setEdge("end") },
  ],
  ["Move it by a frame", nudge("<", -1), nudge(">", 1)],
  ["Find similar in all videos", {
    key: "F",
    button: "similar",
    run: ifTimed((item) => searchLike(video.id, item)),
  }],
  ["Cancel, or select nothing", { key: "Escape", run: letGo }],
]);

$("timeline").addEventListener("click", ({ target }) => {
  const key = target.closest("#lanes > span")?.querySelector("kbd");
  if (key && video) recordClass(key.dataset.key);
});
