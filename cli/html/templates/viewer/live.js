// Shows a run as it grows, and that a slow page is on its way. Every page works without this.
const PAUSE_MS = 2000;
const PATIENCE_MS = 700;

// A new page would take away what the reader is typing, selecting or tabbing through.
function inUse(main) {
  const focused = main.querySelector(":focus-visible, input:focus, select:focus");
  return focused !== null || !getSelection().isCollapsed;
}

async function refresh() {
  const main = document.querySelector("main");
  if (document.hidden || inUse(main)) return;
  const size = await fetch("/size");
  if (!size.ok || (await size.text()) === document.querySelector("[data-size]").dataset.size) return;
  const response = await fetch(location.href);
  if (!response.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (inUse(main)) return;
  const open = [...main.querySelectorAll("details")].map((details) => details.open);
  const scrolled = [...main.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  const fresh = page.querySelector("main");
  fresh.querySelectorAll("details").forEach((each, at) => (each.open = open[at] ?? each.open));
  main.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((box, at) => (box.scrollLeft = scrolled[at] ?? 0));
  document.querySelector("#state").replaceWith(page.querySelector("#state"));
}

async function follow() {
  try {
    await refresh();
    setTimeout(follow, PAUSE_MS);
  } catch {
    document.querySelector("#state").append(" (the viewer has stopped)");
  }
}

// This page stays on show until the next has been worked out.
let waiting;
addEventListener("beforeunload", () => {
  const working = document.querySelector("#working");
  const words = "Working. A figure reads every episode of its runs, which can take a while.";
  waiting = setTimeout(() => (working.textContent = words), PATIENCE_MS);
});
// The reader has stopped waiting, or has come back.
function settle() {
  clearTimeout(waiting);
  document.querySelector("#working").textContent = "";
}
addEventListener("pageshow", settle);
globalThis.navigation?.addEventListener("navigateerror", settle);

if (document.querySelector("main[data-live]")) setTimeout(follow, PAUSE_MS);
