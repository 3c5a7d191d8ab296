// Segments that a key has begun, and that the same key will end. The video may play meanwhile.

import { add, nameOf } from "./marking.js";
import { say } from "./notices.js";
import { frame } from "./playback.js";
import { onVideo, video } from "./video.js";

const begun = new Map(); // {label, rejected, first}, by its name.
const listeners = [];
let stamp = null;

export const onRecording = (listener) => listeners.push(listener);
export const running = () => [...begun.values()];

/** With no label, the name is asked for at the end. */
export function toggle(mark = { label: "" }) {
  const key = JSON.stringify(mark);
  const open = begun.get(key);
  if (open) begun.delete(key);
  else {
    begun.set(key, { ...mark, first: frame });
    say(`${nameOf(mark) || "A segment"} has begun. The same key ends it, and Esc cancels.`);
  }
  tell();
  if (open) add(video.frames.stretch(open.first, frame), mark);
}

/** They end on the frame on screen, as when the user says that the video is done. */
export function endAll() {
  for (const { first: _, ...mark } of running()) if (mark.label) toggle(mark);
}

export function cancel() {
  begun.clear();
  tell();
}

const tell = () => listeners.forEach((listener) => listener());

onVideo(() => {
  if (stamp === (video?.stamp ?? null)) return;
  stamp = video?.stamp ?? null;
  if (begun.size) {
    say(`${running().map(nameOf).join(", ")} had begun but not ended, so is not saved.`);
  }
  begun.clear();
});
