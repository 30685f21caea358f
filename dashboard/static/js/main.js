// What every page loads.

import "./actions.js";
import "./criteria-editor.js";
import "./curves.js";
import "./panels.js";
import "./player.js";
import "./robot-picture.js";
import "./term-plot.js";
import "./widgets.js";
