// What the Rollout page loads.

import { refresh } from "../live.js";
import "./live-console.js";
import "./replay.js";

const PROGRESS_MS = 700;

// Progress is not in the session's log, so no event brings it.
async function followProgress() {
  if (!document.hidden && document.querySelector("[data-busy]")) await refresh().catch(() => {});
  setTimeout(followProgress, PROGRESS_MS);
}

followProgress();
