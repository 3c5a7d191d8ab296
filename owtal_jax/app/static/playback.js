// The open video's screen, kept in step with the timeline's playhead.

import { Timeline } from "../shared/timeline.js";
import { $, clamp, clock } from "./dom.js";
import { Screen } from "./screen.js";
import { onVideo, video } from "./video.js";
import { onView } from "./views.js";

const screen = new Screen($("screen"), (time) => drawTime(Math.min(time, timeline.duration)));
const { player } = screen;
let shownId = null;

export const timeline = new Timeline($("timeline"), seek);

export function seek(seconds) {
  const time = clamp(seconds, 0, timeline.duration);
  screen.seek(time);
  drawTime(time, true);
}

export function togglePlay() {
  if (player.paused) screen.play();
  else screen.pause();
}

export const pause = () => screen.pause();

/** A point is played with a second on each side. */
export function playStretch({ start, end }) {
  seek(end === null ? start - 1 : start);
  screen.play(end ?? start + 1);
}

export function zoomTo({ start, end }, least = 0) {
  const length = (end ?? start) - start;
  const shown = Math.max(3 * length, least);
  timeline.view(start - (shown - length) / 2, shown);
}

/** Goes to a stretch, and zooms in if it would be too narrow to work on. */
export function goTo(stretch) {
  if (stretch.start === null) return;
  const pixels = (stretch.end - stretch.start) / timeline.secondsPerPixel;
  if (stretch.end !== null && pixels < 8 && timeline.shown > 120) zoomTo(stretch, 120);
  seek(stretch.start);
}

export function changeSpeed(by) {
  const speed = $("speed");
  speed.selectedIndex = clamp(speed.selectedIndex + by, 0, speed.length - 1);
  speed.onchange();
}

function drawTime(time, reveal) {
  const { duration } = timeline;
  timeline.setTime(time, reveal);
  $("clock").textContent = `${clock(time, duration)} / ${clock(duration)}`;
}

onVideo(() => {
  if (shownId === (video?.id ?? null)) return;
  shownId = video?.id ?? null;
  if (video) screen.open(video.id, video.media);
  else screen.close("Loading…");
  timeline.reset(video?.duration ?? timeline.duration);
  drawTime(0);
});
onView((name) => name !== "videos" && pause());
for (const type of ["play", "pause", "emptied"]) {
  player.addEventListener(type, () => $("play").textContent = player.paused ? "Play" : "Pause");
}
player.onclick = togglePlay;
$("sound").onchange = () => player.muted = !$("sound").checked;
$("speed").onchange = () => player.playbackRate = player.defaultPlaybackRate = $("speed").value;
