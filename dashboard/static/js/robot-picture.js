// A robot with its roles labelled. The server takes seconds to draw one, and an <img> would not say why it failed.

import { call } from "./api.js";
import { element } from "./dom.js";

class RobotPicture extends HTMLElement {
  async connectedCallback() {
    this.replaceChildren(element("p", { className: "muted small" }, "Drawing the robot…"));
    try {
      const jpeg = await (await call("GET", this.getAttribute("src"))).blob();
      const reader = new FileReader(); // the page's policy allows data: pictures, but not blob:
      reader.onload = () => this.replaceChildren(element("img", { src: reader.result, alt: "The robot, with its roles labelled" }));
      reader.readAsDataURL(jpeg);
    } catch (error) {
      this.replaceChildren(element("p", { className: "note warn" }, error.message));
    }
  }
}

customElements.define("robot-picture", RobotPicture);
