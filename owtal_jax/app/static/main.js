// Starts the page, and binds the keys that work in every view.

import "./alerts.js";
import "./controls.js";
import "./downloads.js";
import "./editor.js";
import "./groups.js";
import "./status.js";
import "./training.js";
import { $ } from "./dom.js";
import { redo, showSaving, undo } from "./edits.js";
import { bind, holdKeys } from "./keys.js";
import { dismiss } from "./notices.js";
import { onState, poll } from "./state.js";
import { openId, openVideo, reload } from "./video.js";
import { remembered, showView, view, VIEWS } from "./views.js";

// The focus leaves the view's button, where Space would press it again.
function enter(name) {
  showView(name);
  if (name === "search") $("query").select();
  else $(`${name}-view`).focus();
}

// What was undone in another video should be seen, unless the user has moved on meanwhile.
async function showReversed(reversing) {
  const askedIn = openId;
  const videos = await reversing;
  if (!videos || openId !== askedIn) return false;
  const id = view === "videos" && videos.length && !videos.includes(openId) ? videos[0] : openId;
  await (id === openId ? reload() : openVideo(id));
  return id === openId;
}

// Only the server knows what an undo leaves, and the keys that follow are meant for that.
const reverse = (run) => showSaving(holdKeys(showReversed(run())));

bind("Everywhere", null, [
  [
    "Videos, Search, Unknown, Train, Export",
    ...VIEWS.map((name, at) => ({
      key: "V/UTE"[at],
      button: `to-${name}`,
      run: () => enter(name),
    })),
  ],
  ["Undo", { key: "Ctrl+Z", button: "undo", run: () => reverse(undo) }],
  ["Redo", { key: "Ctrl+Shift+Z", also: ["Ctrl+Y"], button: "redo", run: () => reverse(redo) }],
  ["Leave a text field, or dismiss a message", { key: "Escape", run: dismiss }],
  ["This list", { key: "?", button: "help", run: () => $("keys").showModal() }],
]);

for (const name of VIEWS) $(`${name}-view`).tabIndex = -1;
onState(({ counts, model }) => {
  if (view) return;
  const first = counts.marks || counts.checked || model || !counts.videos ? "videos" : "search";
  enter(VIEWS.includes(remembered("view")) ? remembered("view") : first);
});
poll();
