// A gamepad in the standard layout, which browsers let a page poll but do not report on.

const DEAD_ZONE = 0.12;
const PRESSES = { 0: "confirm", 1: "abandon", 2: "step", 3: "group", 9: "toggle" };
// The buttons that push the fifth to eighth actuators up and down: triggers, bumpers and the D-pad.
const PAIRS = [[7, 6], [5, 4], [12, 13], [15, 14]];

function pushes({ axes, buttons }) {
  const stick = (value = 0) => Math.sign(value) * Math.max(Math.abs(value) - DEAD_ZONE, 0) / (1 - DEAD_ZONE);
  const sticks = [stick(axes[0]), -stick(axes[1]), stick(axes[2]), -stick(axes[3])];
  return [...sticks, ...PAIRS.map(([up, down]) => (buttons[up]?.value ?? 0) - (buttons[down]?.value ?? 0))];
}

/** While one is connected, `onPush` gets eight numbers from -1 to 1 on every frame. */
export function watchGamepad({ onState, onPush, onPress }) {
  let [polling, down] = [false, new Set()];

  function poll() {
    // In any other layout, an axis may be a trigger that rests at -1.
    const connected = navigator.getGamepads().filter(Boolean);
    const pad = connected.find(({ mapping }) => mapping === "standard");
    polling = connected.length > 0;
    onState(pad ? "ready" : polling ? "unknown" : "absent");
    onPush(pad ? pushes(pad) : []);
    const now = new Set(Object.keys(PRESSES).filter((index) => pad?.buttons[index]?.pressed));
    for (const index of now) if (!down.has(index)) onPress(PRESSES[index]);
    down = now;
    if (polling) requestAnimationFrame(poll);
  }

  addEventListener("gamepadconnected", () => {
    if (polling) return;
    down = new Set(Object.keys(PRESSES)); // the press that woke it is not a command
    poll();
  });
}
