// Plays a match or a member of a group, beside the pictures.

import { $, times } from "./dom.js";
import { Screen } from "./screen.js";
import { onView } from "./views.js";

export const GALLERY_VIEWS = ["search", "unknown"];
const screen = new Screen($("preview-screen"));

export function preview(match) {
  $("preview-name").textContent = match.video;
  $("preview-times").textContent = times(match);
  screen.open(match.video, match.stamp);
  screen.seek(match.start);
  screen.play(match.end);
}

onView((name) => {
  $("preview").hidden = !GALLERY_VIEWS.includes(name);
  screen.pause();
});
