// One clock for one or more videos, and for the plot of reward terms beside them.

import { inView } from "./dom.js";

const SPEEDS = [1, 0.5, 0.25, 0.1];
const MOST_DRIFT_SECONDS = 0.1;

class EpisodePlayer extends HTMLElement {
  #speed = 1;
  #frame = null;

  constructor() {
    super();
    this.addEventListener("click", ({ target }) => {
      if (target.closest(".play, video")) this.#lead.paused ? this.#play() : this.#pause();
      if (target.closest(".speed")) this.#nextSpeed();
    });
    this.addEventListener("input", ({ target }) => target.type === "range" && this.seek(target.valueAsNumber));
    this.addEventListener("seek", ({ detail }) => this.seek(detail));
    // Media events do not bubble.
    for (const type of ["loadedmetadata", "seeked", "play", "pause"]) {
      this.addEventListener(type, () => this.#show(), true);
    }
    this.addEventListener("ended", ({ target }) => target === this.#lead && this.#play(), true);
  }

  async connectedCallback() {
    this.#show(); // the video may have loaded before this script did
    await inView(this);
    if (!matchMedia("(prefers-reduced-motion: reduce)").matches) this.#play();
  }

  seek(seconds) {
    this.#pause();
    for (const video of this.#videos) video.currentTime = seconds;
    this.#show();
  }

  get #videos() {
    return [...this.querySelectorAll("video")];
  }

  /** The longest video keeps the time. */
  get #lead() {
    return this.#videos.reduce((lead, video) => (video.duration > lead.duration ? video : lead));
  }

  #play() {
    const start = this.#lead.ended ? 0 : this.#lead.currentTime;
    for (const video of this.#videos) {
      Object.assign(video, { muted: true, playbackRate: this.#speed, currentTime: start });
      // A pause that comes before the first frame rejects this, and is no fault.
      if (!(start >= video.duration)) video.play().catch(() => {});
    }
  }

  #pause() {
    for (const video of this.#videos) video.pause();
  }

  #nextSpeed() {
    this.#speed = SPEEDS[(SPEEDS.indexOf(this.#speed) + 1) % SPEEDS.length];
    for (const video of this.#videos) video.playbackRate = this.#speed;
    this.querySelector(".speed").textContent = `${this.#speed}×`;
  }

  #show() {
    const { currentTime: time, duration, paused } = this.#lead;
    for (const video of this.#videos) {
      const adrift = Math.abs(video.currentTime - time) > MOST_DRIFT_SECONDS;
      if (adrift && time < video.duration && !video.seeking) video.currentTime = time;
    }
    this.toggleAttribute("data-playing", !paused);
    Object.assign(this.querySelector("input[type=range]"), { max: duration || 0, value: time });
    this.querySelector(".clock").textContent = `${time.toFixed(2)} s`;
    this.querySelector("term-plot")?.showTime?.(time);
    this.dispatchEvent(new CustomEvent("moment", { detail: time, bubbles: true }));
    cancelAnimationFrame(this.#frame);
    if (!paused && this.isConnected) this.#frame = requestAnimationFrame(() => this.#show());
  }
}

customElements.define("episode-player", EpisodePlayer);
