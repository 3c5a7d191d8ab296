// A video element that waits for a playable copy where one is needed, and says why it is blank.

import { get } from "./api.js";

const RETRY_MS = 1000;

export class Screen {
  #message;
  #shown = null; // {id, stamp, copy}. An answer about any other object comes too late.
  #wanted = null; // {time, plays}, until the video can seek.
  #next = null; // Where to seek when the seek that is under way has ended.
  #stop = null;
  #callback = 0;

  /** `onFrame` gets the time of each frame that playing shows, and `onStop` that of `play`'s stop. */
  constructor(root, { onFrame = () => {}, onStop = (time) => this.seek(time) } = {}) {
    const player = this.player = root.querySelector("video");
    this.#message = root.querySelector("p");
    const show = (time) => {
      if (this.#wanted || this.#next !== null || player.paused || player.seeking) return;
      const stop = this.#stop;
      if (stop === null || Math.max(time, player.currentTime) < stop) return onFrame(time);
      this.pause();
      onStop(stop);
    };
    const eachFrame = (_, { mediaTime }) => {
      show(mediaTime);
      this.#callback = player.requestVideoFrameCallback(eachFrame);
    };
    player.onplay = () => {
      player.cancelVideoFrameCallback(this.#callback);
      this.#callback = player.requestVideoFrameCallback(eachFrame);
    };
    player.ontimeupdate = () => document.hidden && show(player.currentTime); // It shows none then.
    player.onseeked = () => this.#next !== null && this.#chase(this.#next);
    player.onerror = () => this.#cannotPlay();
    // With no width, only the sound could be decoded.
    player.onloadeddata = () => player.videoWidth ? this.#begin() : this.#cannotPlay();
  }

  /** `media` is the server's, if the caller has it already. */
  open(id, stamp, media) {
    if (stamp === this.#shown?.stamp && !this.#shown.hasFailed) return;
    this.close("Loading…");
    this.#load(this.#shown = { id, stamp }, media);
  }

  close(message) {
    this.#shown = this.#stop = this.#next = null;
    this.#wanted = { time: 0, plays: false };
    this.player.removeAttribute("src");
    this.player.load();
    this.#message.textContent = message;
  }

  seek(time) {
    this.#stop = null;
    if (this.#wanted) this.#wanted.time = time;
    else this.#chase(time);
  }

  // One seek at a time: in Chromium, one that overtakes another may never end.
  #chase(time) {
    this.#next = this.player.seeking ? time : null;
    if (!this.player.seeking) this.player.currentTime = time;
  }

  play(stop = null) {
    this.#stop = stop;
    if (this.#wanted) this.#wanted.plays = true;
    else this.player.play().catch(() => {}); // A pause before the first frame rejects it.
  }

  pause() {
    this.#stop = null;
    if (this.#wanted) this.#wanted.plays = false;
    this.player.pause();
  }

  async #load(shown, media) {
    media ??= await get("video", shown).then(
      (video) => video.media,
      ({ message }) => ({ state: "failed", message }),
    );
    if (shown !== this.#shown) return;
    if (media.state === "ready") this.player.src = media.url;
    else if (media.state === "failed") this.#fail(media.message);
    else {
      this.#message.textContent = `${media.message} It will appear here.`;
      setTimeout(() => shown === this.#shown && this.#load(shown), RETRY_MS);
    }
  }

  #begin() {
    const { time, plays } = this.#wanted ?? {};
    this.#wanted = null;
    this.#message.textContent = "";
    if (time) this.player.currentTime = time;
    if (plays) this.play(this.#stop);
  }

  #cannotPlay() {
    if (!this.#shown) return;
    const { id, stamp, copy } = this.#shown;
    this.#wanted ??= { time: this.#next ?? this.player.currentTime, plays: false };
    this.#next = null;
    if (copy) this.#fail(`This browser cannot play ${id}. Try another browser.`);
    else this.#load(this.#shown = { id, stamp, copy: 1 });
  }

  #fail(message) {
    this.#shown.hasFailed = true;
    this.#message.textContent = message;
  }
}
