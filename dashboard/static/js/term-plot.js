// Each reward term over one episode. Its cursor follows the video, and dragging it moves the video.

import { callJson } from "./api.js";
import { element, inView } from "./dom.js";
import { asText, colour, draw, release, swatch } from "./plots.js";

// Fixed, so that the cursor can be placed without asking Plotly on every frame.
const MARGIN = { l: 44, r: 12, t: 6, b: 22 };

class TermPlot extends HTMLElement {
  #time = 0;
  #shown = null;

  async connectedCallback() {
    await inView(this);
    try {
      await this.#draw(await callJson("GET", this.getAttribute("src")));
    } catch (error) {
      this.replaceChildren(element("p", { className: "note bad" }, error.message));
    }
  }

  disconnectedCallback() {
    release(this);
  }

  showTime(time) {
    this.#time = time;
    if (!this.#shown) return;
    const { cursor, readouts, series, dt, seconds } = this.#shown;
    cursor.style.left = `${Math.min(time / seconds, 1) * 100}%`;
    series.forEach(([, values], index) => {
      const value = values[Math.min(Math.max(Math.round(time / dt) - 1, 0), values.length - 1)];
      readouts[index].textContent = value?.toFixed(Math.abs(value) < 10 ? 3 : 1) ?? "";
    });
  }

  async #draw({ dt, terms }) {
    const series = Object.entries(terms);
    const seconds = dt * Math.max(...series.map(([, values]) => values.length));
    // A step's reward is paid for the state that it ends in.
    const traces = series.map(([name, y], index) => (
      { name: asText(name), y, x0: dt, dx: dt, mode: "lines", line: { color: colour(index), width: 1.6 } }
    ));
    const plot = element("div", { className: "plot" });
    const redraw = () => draw(plot, traces, {
      margin: MARGIN,
      hovermode: false,
      datarevision: performance.now(),
      xaxis: { range: [0, seconds], ticksuffix: " s", automargin: false },
      yaxis: { automargin: false },
    });

    const readouts = series.map(() => element("b"));
    const legend = series.map(([name], index) => {
      const onclick = ({ currentTarget }) => {
        currentTarget.ariaPressed = traces[index].visible = traces[index].visible === false;
        redraw();
      };
      const properties = { type: "button", title: "Show or hide this term", ariaPressed: true, onclick };
      return element("button", properties, swatch(index), name, readouts[index]);
    });

    const cursor = element("div", { className: "cursor" });
    const inset = `inset: ${MARGIN.t}px ${MARGIN.r}px ${MARGIN.b}px ${MARGIN.l}px`;
    const track = element("div", { className: "track", style: inset }, cursor);
    track.onpointerdown = track.onpointermove = ({ buttons, clientX }) => {
      const { left, width } = track.getBoundingClientRect();
      const detail = ((clientX - left) / width) * seconds;
      if (buttons === 1) this.dispatchEvent(new CustomEvent("seek", { detail, bubbles: true }));
    };

    this.replaceChildren(
      element("div", { className: "frame" }, plot, track),
      element("div", { className: "legend" }, ...legend),
    );
    this.#shown = { cursor, readouts, series, dt, seconds };
    this.showTime(this.#time);
    await redraw();
  }
}

customElements.define("term-plot", TermPlot);
