// Each reward term over one episode. Its cursor follows the video, and dragging it moves the video.

import { callJson } from "./api.js";
import { element } from "./dom.js";
import { TimePlot } from "./time-plot.js";

class TermPlot extends TimePlot {
  async connectedCallback() {
    try {
      const { dt, terms } = await callJson("GET", this.getAttribute("src"));
      const steps = Math.max(1, ...Object.values(terms).map((values) => values.length));
      this.show(terms, { dt, steps, lag: 1 }); // a step's reward is paid for the state that it ends in
    } catch (error) {
      this.replaceChildren(element("p", { className: "note bad" }, error.message));
    }
  }
}

customElements.define("term-plot", TermPlot);
