// The open video's screen. The playhead is a frame, and the picture and the clock follow it.

import { Timeline } from "../shared/timeline.js";
import { $, clamp, clock, setText } from "./dom.js";
import { Screen } from "./screen.js";
import { onVideo, video } from "./video.js";
import { onView } from "./views.js";

const screen = new Screen($("screen"), {
  onFrame: (time) => video && setFrame(video.frames.at(time), false),
  onStop: (time) => seek(time),
});
const { player } = screen;
let shown = null; // The file's stamp.

export const timeline = new Timeline($("timeline"), seek);
/** The number of the frame on screen, from 0. */
export let frame = 0;

export function showFrame(number, reveal = true) {
  if (!video) return;
  setFrame(clamp(number, 0, video.frames.last), reveal);
  screen.seek(video.frames.inside(frame));
}

export function seek(seconds) {
  if (video) showFrame(video.frames.at(seconds));
}

/** By a frame at least, however slow the video. */
export function skip(seconds) {
  const to = video.frames.nearest(timeline.time + seconds);
  showFrame(to === frame ? frame + Math.sign(seconds) : to);
}

export function stepFrames(by) {
  pause();
  showFrame(frame + by);
}

export function togglePlay() {
  if (!player.paused) return pause();
  if (frame === video?.frames.last) showFrame(0);
  screen.play();
}

export const pause = () => screen.pause();

/** A point is played with a second on each side. */
export function playStretch({ start, end }) {
  const { frames } = video;
  seek(end === null ? start - 1 : start);
  screen.play(frames.inside(end === null ? frames.at(start + 1) : frames.lastBefore(end)));
}

export function zoomTo({ start, end }, least = 0) {
  const length = (end ?? start) - start;
  const width = Math.max(3 * length, least);
  timeline.view(start - (width - length) / 2, width);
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

function setFrame(number, reveal) {
  const [time, { duration }] = [video?.frames.startOf(frame = number) ?? 0, timeline];
  timeline.setTime(time, reveal);
  setText("clock", `${clock(time, duration, 2)} / ${clock(duration)}`);
  setText("frame", `frame ${number}`);
}

onVideo(() => {
  if (shown === (video?.stamp ?? null)) return;
  shown = video?.stamp ?? null;
  if (video) screen.open(video.id, video.stamp, video.media);
  else screen.close("Loading…");
  timeline.reset(video?.duration ?? timeline.duration);
  setFrame(0);
});
onView((name) => name !== "videos" && pause());
for (const type of ["play", "pause", "emptied"]) {
  player.addEventListener(type, () => $("play").textContent = player.paused ? "Play" : "Pause");
}
// A player stops a frame or two after it is told to.
player.addEventListener("pause", () => {
  if (player.paused) showFrame(player.ended ? Infinity : frame, false);
});
player.onclick = togglePlay;
$("sound").onchange = () => player.muted = !$("sound").checked;
$("speed").onchange = () => player.playbackRate = player.defaultPlaybackRate = $("speed").value;
