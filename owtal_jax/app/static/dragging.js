// The mouse on the timeline's lanes: select, seek, move, resize and add. Times snap to frames.

import { add, retime, shifted } from "./marking.js";
import { pause, seek, showFrame, timeline } from "./playback.js";
import { select, video } from "./video.js";

const EDGE_PIXELS = 7;
const LEAST_DRAG_PIXELS = 4;
const { lanes } = timeline;
let drag = null;

export function cancelDrag() {
  drag = null;
  timeline.isHeld = false;
  timeline.mark(null);
}

// A bar too thin for two edges and a middle is only moved. An edge that is out of view is none.
function gripAt({ target: { span }, clientX }) {
  if (!span?.key) return "new";
  const [time, edge] = [timeline.timeAt(clientX), EDGE_PIXELS * timeline.secondsPerPixel];
  if (span.end === null || span.end - span.start < 3 * edge) return "whole";
  return time - span.start < edge ? "start" : span.end - time < edge ? "end" : "whole";
}

/** The stretch, and the frame to show for it. */
function stretchAt(time) {
  const [{ grip, item, from }, { frames }] = [drag, video];
  if (grip === "whole") {
    const by = frames.nearest(item.start + time - from) - frames.at(item.start);
    const stretch = shifted(item, by);
    return [stretch, frames.at(stretch.start)];
  }
  const fixed = grip === "new"
    ? frames.startOf(frames.nearest(from))
    : item[grip === "end" ? "start" : "end"];
  const edge = frames.nearest(time + (grip === "new" ? 0 : item[grip] - from));
  const moved = frames.startOf(edge);
  return [{ start: Math.min(fixed, moved), end: Math.max(fixed, moved) }, edge - (moved > fixed)];
}

// The lanes hold the pointer, as a bar may be drawn anew in the middle of a drag.
lanes.onpointerdown = (event) => {
  const lane = event.target.closest(".lane");
  if (!lane || event.button || !video) return;
  const { clientX: x, target: { span } } = event;
  const item = span?.key ? span : undefined;
  drag = { x, item, label: lane.label, grip: gripAt(event), from: timeline.timeAt(x) };
  timeline.isHeld = true;
  lanes.setPointerCapture(event.pointerId);
};

lanes.onpointermove = (event) => {
  if (!drag) {
    lanes.dataset.grip = gripAt(event);
    return;
  }
  if (!video) return cancelDrag();
  if (!drag.stretch && Math.abs(event.clientX - drag.x) < LEAST_DRAG_PIXELS) return;
  const [stretch, frame] = stretchAt(timeline.timeAt(event.clientX));
  timeline.mark(drag.stretch = stretch);
  pause();
  showFrame(frame);
};

lanes.onpointerup = async () => {
  if (!drag) return;
  const { item, label, stretch, from, isDouble } = drag;
  drag = null;
  timeline.isHeld = false;
  if (isDouble && !stretch && !item) {
    return add({ start: video.frames.startOf(video.frames.at(from)), end: null }, { label });
  }
  if (!stretch) {
    select(item);
    return seek(item?.end === null ? item.start : from);
  }
  if (item) await retime(item, stretch);
  else if (stretch.end > stretch.start) await add(stretch, { label });
  timeline.mark(null);
};

// A dblclick event is lost if the first click draws the lanes anew.
lanes.onmousedown = ({ detail }) => {
  if (drag) drag.isDouble = detail === 2;
};

lanes.onpointercancel = cancelDrag;
