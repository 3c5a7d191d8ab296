const MAX_DRAWN = 1000;
const MAX_ROWS = 5;
const TICK_STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];

const $ = (id) => document.getElementById(id);
const videos = JSON.parse($("data").textContent);
const scores = videos.flatMap((each) => each.spans.map((span) => span.score)).sort((a, b) => a - b);
const player = $("player");

let video;
let time = 0;
let origin = null; // The player's clock at the first frame; null until it can seek.
let seeking = false; // Whether the player has yet to reach `time`.
let asked = null; // Where the player was last sent.
let listed = []; // Each drawn span with its button.

function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

const percent = (seconds) => `${(100 * seconds) / video.duration}%`;
const short = (score) => String(Number(score.toPrecision(3)));
const times = (span) => `${clock(span.start)} – ${clock(span.end)}`;

function clock(seconds, digits = 1) {
  const rounded = Number(seconds.toFixed(digits));
  const minutes = Math.floor(rounded / 60);
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  if (video.duration < 3600) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

function show(index) {
  video = videos[index];
  origin = null;
  time = 0;
  seeking = false;
  $("name").textContent = video.id;
  $("timeline").ariaValueMax = video.duration;
  if (video.url) player.src = video.url;
  else player.pause();
  explain(video.url ? "" : "These segments came from features, so there is no video to play.");
  drawRuler();
  drawSpans();
}

function explain(whyNoVideo) {
  $("message").textContent = whyNoVideo;
  $("message").hidden = !whyNoVideo;
  player.hidden = Boolean(whyNoVideo);
}

function cannotPlay() {
  if (!video.url) return;
  origin = null;
  explain(
    `This browser cannot play ${video.file}. If the video or this page has moved, put it back. ` +
      "Otherwise convert the video to H.264 in MP4, and predict again.",
  );
}

function drawRuler() {
  const least = (video.duration * 70) / Math.max($("ruler").clientWidth, 140);
  const step = TICK_STEPS.find((each) => each >= least) ?? 3600 * Math.ceil(least / 3600);
  const ticks = Array.from({ length: Math.floor(video.duration / step) + 1 }, (_, at) =>
    element("span", { style: `left:${percent(at * step)}` }, clock(at * step, step < 1 ? 1 : 0)),
  );
  $("ruler").replaceChildren($("playhead"), ...ticks);
}

function drawSpans() {
  const share = $("filter").value / 100;
  const [low = 0, high = 0] = [scores[0], scores.at(-1)];
  const lowest = Math.min(low + share * (high - low), high);
  const passing = video.spans.filter((span) => span.score >= lowest);
  const drawn = passing.slice(0, MAX_DRAWN);
  $("lowest").textContent = $("filter").ariaValueText = short(lowest);
  $("count").textContent =
    `${passing.length} of ${video.spans.length} segments` +
    (drawn.length < passing.length ? `, the first ${drawn.length} drawn` : "");

  // A lane stays when the filter empties it, so that the others keep their places.
  const labels = [...new Set(video.spans.map((span) => span.label))];
  const lanes = labels.flatMap((label) => [
    element("span", { title: label }, label),
    lane(drawn.filter((span) => span.label === label)),
  ]);
  if (!labels.length) lanes.push(element("span"), lane([], element("em", {}, "Nothing found")));
  $("lanes").replaceChildren(...lanes);
  $("ruler").style.setProperty("--lanes", `${$("lanes").offsetHeight}px`);

  listed = drawn.sort((a, b) => a.start - b.start).map((span) => [span, entry(span)]);
  $("list").replaceChildren(...listed.map(([, button]) => element("li", {}, button)));
  $("list").parentElement.hidden = !listed.length;
  drawTime();
}

// Each bar takes the first row where it touches no other. In the last row, the better is on top.
function lane(spans, ...others) {
  const rows = [[]];
  const bars = spans.map((span) => {
    let row = rows.findIndex((held) => held.every((o) => o.end <= span.start || span.end <= o.start));
    if (row < 0) row = Math.min(rows.length, MAX_ROWS - 1);
    (rows[row] ??= []).push(span);
    const properties = {
      className: `bar ${span.color}`,
      style: `left:${percent(span.start)};width:${percent(span.end - span.start)};--row:${row}`,
      title: `${span.label}, ${times(span)}, score ${short(span.score)}`,
      onclick: () => seek(span.start),
    };
    return element("div", properties, short(span.score));
  });
  const properties = { className: "lane", style: `--rows:${rows.length}`, onclick: seekToPointer };
  return element("div", properties, ...bars.reverse(), ...others);
}

function entry(span) {
  return element(
    "button",
    { onclick: () => seek(span.start) },
    element("i", { className: span.color }),
    element("span", {}, times(span)),
    element("b", {}, span.guesses ? `${span.label} (guesses: ${span.guesses})` : span.label),
    element("span", {}, `score ${short(span.score)}`),
  );
}

function drawTime() {
  $("playhead").style.left = percent(time);
  $("clock").textContent = `${clock(time)} / ${clock(video.duration)}`;
  Object.assign($("timeline"), { ariaValueNow: time, ariaValueText: clock(time) });
  for (const [span, button] of listed) {
    button.classList.toggle("now", span.start <= time + 1e-3 && time + 1e-3 < span.end);
  }
}

const within = (seconds) => Math.min(Math.max(seconds, 0), video.duration);

function seek(seconds) {
  time = within(seconds);
  seeking = true;
  asked = null;
  if (!player.seeking) sendPlayer();
  drawTime();
}

// One seek at a time, until it arrives: Chromium learns a late-starting MP4's length as it reads.
function sendPlayer() {
  if (origin === null || !seeking) return;
  const target = Math.min(origin + time, player.duration);
  if (target === asked) seeking = false;
  else player.currentTime = asked = target;
}

function seekToPointer(event) {
  if (event.target.matches(".bar")) return;
  const { left, width } = $("ruler").getBoundingClientRect();
  seek((video.duration * (event.clientX - left)) / width);
}

function followPlayer() {
  if (origin === null || seeking) return;
  time = within(player.currentTime - origin);
  drawTime();
}

function followEachFrame() {
  followPlayer();
  if (!player.paused) requestAnimationFrame(followEachFrame);
}

function press(event) {
  const tenth = video.duration / 10;
  const moves = { ArrowLeft: -1, ArrowRight: 1, PageDown: -tenth, PageUp: tenth, Home: -Infinity, End: Infinity };
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key in moves) seek(time + moves[event.key]);
  else if (event.key !== " ") return;
  else if (origin !== null && player.paused) player.play();
  else player.pause();
  event.preventDefault();
}

player.onloadeddata = () => {
  if (!video.url) return;
  if (!player.videoWidth) return cannotPlay(); // Only the sound could be decoded.
  origin = player.currentTime;
  sendPlayer();
};
player.onerror = cannotPlay;
player.onseeked = sendPlayer;
player.ontimeupdate = followPlayer;
player.onplay = followEachFrame;
$("ruler").onclick = seekToPointer;
$("timeline").onkeydown = press;
$("filter").oninput = drawSpans;
$("videos").onchange = () => show($("videos").selectedIndex);
window.onresize = drawRuler;

for (const each of videos) $("videos").add(new Option(`${each.id} (${each.spans.length})`));
$("videos").hidden = videos.length < 2;
show(0);
