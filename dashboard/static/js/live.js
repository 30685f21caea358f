// Keeps the page current: whenever its event stream reports something, the page is fetched and morphed.

import { fetchDocument } from "./api.js";
import { on } from "./dom.js";
import { restoreDrafts } from "./drafts.js";
import { morph } from "./morph.js";
import { toast } from "./toast.js";

const GATHER_MS = 700;
const RECONNECT_MS = 2000;
const IDLE_REFRESH_MS = 30_000; // for "5 min ago", and for a controller that died without a word

const main = document.querySelector("main");
const offline = document.querySelector("#offline");
let latest = 0;
let timer = null;
let source = null;
let after = main.dataset.after;

/** Testing criteria runs the session for a moment, which would take their editor off the page. */
function held() {
  return main.querySelector(".criteria-editor [aria-busy=true]");
}

export async function refresh() {
  const mine = ++latest;
  if (held()) return;
  const fresh = await fetchDocument(location.href);
  if (mine !== latest || held()) return;
  document.title = fresh.title;
  morph(main, fresh.querySelector("main"));
  restoreDrafts();
}

function refreshSoon() {
  timer ??= setTimeout(async () => {
    const asked = after;
    await refresh().catch(() => {}); // the stream shows that the server is away
    timer = null;
    if (after !== asked) refreshSoon();
  }, GATHER_MS);
}

/** A browser allows six connections to a server, so a hidden tab gives its own back. */
function follow() {
  source?.close();
  if (document.hidden) return;
  const stream = (source = new EventSource(`${main.dataset.stream}?after=${after}`));
  stream.onmessage = (message) => {
    after = message.lastEventId;
    refreshSoon();
  };
  stream.addEventListener("status", refreshSoon);
  stream.onopen = () => {
    if (!offline.hidden) refreshSoon();
    offline.hidden = true;
  };
  stream.onerror = () => {
    offline.hidden = false;
    if (stream.readyState === EventSource.CLOSED) setTimeout(follow, RECONNECT_MS);
  };
}

function go(url, remember) {
  history[remember ? "pushState" : "replaceState"](null, "", url);
  return refresh().catch((error) => toast(error.message, { bad: true }));
}

if (main.dataset.stream) {
  follow();
  document.addEventListener("visibilitychange", () => {
    follow();
    if (!document.hidden) refreshSoon();
  });
  setInterval(() => document.hidden || refreshSoon(), IDLE_REFRESH_MS);
  addEventListener("popstate", () => go(location.href, false));

  on("click", "a[data-soft]", async (link, event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    await go(link.getAttribute("href"), true);
    if (location.hash) document.getElementById(location.hash.slice(1))?.scrollIntoView({ behavior: "smooth" });
  });

  let typing;
  on("submit", "form[data-soft]", (form, event) => event.preventDefault());
  on("input", "form[data-soft]", (form) => {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    clearTimeout(typing);
    typing = setTimeout(() => go(`${location.pathname}?${query}`, false), 120);
  });
}
