// The mouse on the timeline's lanes: select, seek, move, resize and add.

import { add, retime, shifted } from "./marking.js";
import { pause, seek, timeline } from "./playback.js";
import { select, video } from "./video.js";

const EDGE_PIXELS = 7;
const LEAST_DRAG_PIXELS = 4;
const { lanes } = timeline;
let drag = null;

export function cancelDrag() {
  drag = null;
  timeline.mark(null);
}

function gripAt({ target: { span }, clientX }) {
  if (!span) return "new";
  if (span.end === null) return "whole";
  const time = timeline.timeAt(clientX);
  const edge = Math.min(EDGE_PIXELS * timeline.secondsPerPixel, (span.end - span.start) / 3);
  return time - span.start < edge ? "start" : span.end - time < edge ? "end" : "whole";
}

function stretchAt(time) {
  const { grip, item, from } = drag;
  if (grip === "whole") return shifted(item, time - from);
  const fixed = { new: from, start: item?.end, end: item?.start }[grip];
  return { start: Math.min(fixed, time), end: Math.max(fixed, time) };
}

// The lanes hold the pointer, as a bar may be drawn anew in the middle of a drag.
lanes.onpointerdown = (event) => {
  const lane = event.target.closest(".lane");
  if (!lane || event.button || !video) return;
  const { clientX: x, target: { span: item } } = event;
  drag = { x, item, label: lane.label, grip: gripAt(event), from: timeline.timeAt(x) };
  lanes.setPointerCapture(event.pointerId);
};

lanes.onpointermove = (event) => {
  if (!drag) {
    lanes.dataset.grip = gripAt(event);
    return;
  }
  if (!drag.stretch && Math.abs(event.clientX - drag.x) < LEAST_DRAG_PIXELS) return;
  const time = timeline.timeAt(event.clientX);
  timeline.mark(drag.stretch = stretchAt(time));
  pause();
  seek(drag.grip === "whole" ? Math.max(drag.stretch.start, timeline.from) : time);
};

lanes.onpointerup = async () => {
  if (!drag) return;
  const { item, label, stretch, from, isDouble } = drag;
  drag = null;
  if (isDouble && !stretch && !item) return add({ start: from, end: null }, label);
  if (!stretch) {
    select(item);
    return seek(item?.end === null ? item.start : from);
  }
  await (item ? retime(item, stretch) : add(stretch, label));
  timeline.mark(null);
};

// A dblclick event is lost if the first click draws the lanes anew.
lanes.onmousedown = ({ detail }) => {
  if (drag) drag.isDouble = detail === 2;
};

lanes.onpointercancel = cancelDrag;
