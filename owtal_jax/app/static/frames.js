// A video's frames by number, and the times in the label file that name them.

import { clamp } from "./dom.js";

const TICKS = 10_000; // A saved time has four decimals.

export const rounded = (time) => time === null ? null : Math.round(time * TICKS) / TICKS;

export class Frames {
  #times;
  #slack; // Other programs round a frame's time to milliseconds, either way.

  /** `times` has each frame's start, and then the end. */
  constructor(times) {
    this.#times = times;
    this.last = times.length - 2;
    this.duration = times.at(-1);
    this.#slack = Math.min(0.00055, this.duration / times.length / 5);
  }

  /** For a file that cannot be read, whose marks can still be moved. */
  static even(duration) {
    return new Frames(Float64Array.from({ length: 1001 }, (_, at) => (at * duration) / 1000));
  }

  /** The frame on screen at this time. */
  at(time) {
    let [low, high] = [0, this.last];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (this.#times[middle] <= time + this.#slack) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  /** A segment's end is the start of the frame after its last. */
  lastBefore = (end) => this.at(end - 3 * this.#slack);

  /** The frame that starts nearest to this time, or one past the last for the video's end. */
  nearest(time) {
    const frame = this.at(time);
    return frame + (time - this.#times[frame] > this.#times[frame + 1] - time);
  }

  /** Rounded up, so that any player shows this frame at that time. */
  startOf(frame) {
    return Math.max(Math.ceil(this.#times[clamp(frame, 0, this.last + 1)] * TICKS - 1e-4), 0) /
      TICKS;
  }

  /** From one frame to another, with both. */
  stretch(one, other) {
    return {
      start: this.startOf(Math.min(one, other)),
      end: this.startOf(Math.max(one, other) + 1),
    };
  }

  /** Where to seek to. At a frame's very start, rounding may show the one before. */
  inside(frame) {
    const [start, end] = [this.#times[frame], this.#times[frame + 1]];
    return start + Math.min((end - start) / 2, 0.02);
  }
}
