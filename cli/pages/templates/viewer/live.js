// Shows a run as it grows. Every page works without this.
const PAUSE_MS = 2000;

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

if (document.querySelector("main[data-live]")) setTimeout(follow, PAUSE_MS);
