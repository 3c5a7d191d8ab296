// Draws the open video's timeline: a lane for each class, with its key, its bars and its curve.

import { classes, colourOf, keyFor, UNKNOWN } from "./classes.js";
import { element, middleElided, times } from "./dom.js";
import { nameOf } from "./marking.js";
import { timeline } from "./playback.js";
import { onRecording, running } from "./recording.js";
import { onState, state } from "./state.js";
import { onVideo, selected, shownItems, video } from "./video.js";

const HINT = "Drag here to add a segment, or double-click for a point";
const MOST_EMPTY_LANES = 12; // With more classes, only those that the video may show have one.
const LEAST_PEAK = 64;
let drawnClasses;

export function styleOf({ kind, label }) {
  if (kind === "proposal") return label === UNKNOWN ? "accent" : "hued proposed";
  return kind === "label" ? "hued" : "muted";
}

function stateOf({ kind, score, doubtful }) {
  if (kind === "proposal") return `proposed, ${score.toFixed(2)}${doubtful ? ", doubtful" : ""}`;
  return kind === "label" ? "accepted" : "rejected";
}

const laneOf = ({ label, rejected }) => rejected && label === UNKNOWN ? "" : label;

function barOf(item, chosen) {
  const isScored = item.kind === "proposal";
  return {
    ...item,
    className: [styleOf(item), item.end === null && "point", item === chosen && "selected"]
      .filter(Boolean).join(" "),
    text: isScored
      ? item.score.toFixed(2) + (item.doubtful ? "?" : "")
      : item.rejected
      ? nameOf(item)
      : "",
    title: `${nameOf(item)}, ${times(item, video.duration)}, ${stateOf(item)}`,
  };
}

function headingOf(label) {
  const key = keyFor(label);
  const shown = key && element("kbd", { className: "hued" }, key.replace("Shift+", "⇧"));
  if (shown) shown.dataset.key = key;
  return [shown ?? "", middleElided(label)];
}

function draw() {
  drawnClasses = JSON.stringify(state?.classes);
  if (!video) return timeline.setLanes([]);
  const spans = Map.groupBy(shownItems().filter((item) => item.start !== null), laneOf);
  const begun = Map.groupBy(running(), laneOf);
  const curves = new Map(
    [...video.curves].map(([name, own]) => [state.renamed[name] ?? name, own]),
  );
  const mayShow = (label) => curves.get(label)?.levels.some((level) => level > LEAST_PEAK);
  const listed = classes().filter((label) => (
    classes().length <= MOST_EMPTY_LANES || spans.has(label) || begun.has(label) || mayShow(label)
  ));
  const labels = new Set([...listed, ...spans.keys()].filter(Boolean)).add("");
  const chosen = selected();
  timeline.setLanes([...labels].map((label) => ({
    label,
    heading: label ? headingOf(label) : [],
    style: colourOf(label),
    hint: label || spans.has("") || begun.has("") ? "" : HINT,
    curve: curves.get(label),
    spans: [
      ...(spans.get(label) ?? []).map((item) => barOf(item, chosen)),
      ...(begun.get(label) ?? []).map(({ first }) => (
        {
          start: video.frames.startOf(first),
          end: null,
          isRunning: true,
          className: "hued running",
          text: "",
        }
      )),
    ],
  })));
}

onVideo(draw);
onRecording(draw);
onState((now) => drawnClasses === JSON.stringify(now.classes) || draw());
