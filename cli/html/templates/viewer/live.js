// Shows a run as it grows, the verification as it ends, and that a slow page is on its way.
// Every page works without this.
const PAUSE_MS = 2000;
const PATIENCE_MS = 700;

// A new page would take away what the reader is typing, selecting or tabbing through.
function inUse(main) {
  const focused = main.querySelector(":focus-visible, input:focus, select:focus");
  return focused !== null || !getSelection().isCollapsed;
}

// The content as it was served, before the reader opened or closed anything in it.
let served = document.querySelector("main").innerHTML;

function replaceContent(main, fresh) {
  const open = [...main.querySelectorAll("details")].map((details) => details.open);
  const scrolled = [...main.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  served = fresh.innerHTML;
  fresh.querySelectorAll("details").forEach((each, at) => (each.open = open[at] ?? each.open));
  main.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((box, at) => (box.scrollLeft = scrolled[at] ?? 0));
}

function replaceBanner(banner, fresh) {
  banner.getAttributeNames().forEach((name) => banner.removeAttribute(name));
  for (const { name, value } of fresh.attributes) banner.setAttribute(name, value);
  // A screen reader announces a change only within a status that was there before.
  const [status, ...rest] = banner.children;
  const [freshStatus, ...freshRest] = fresh.children;
  status.replaceChildren(...freshStatus.childNodes);
  const html = (parts) => parts.map((part) => part.innerHTML).join();
  if (html(rest) !== html(freshRest)) {
    rest.forEach((part) => part.remove());
    banner.append(...freshRest);
  }
}

async function refresh() {
  if (document.hidden) return;
  const main = document.querySelector("main");
  const banner = document.querySelector("#verification");
  const now = await (await fetch("/status")).json();
  const size = document.querySelector("[data-size]")?.dataset.size;
  const grown = main.hasAttribute("data-live") && String(now.size) !== size && !inUse(main);
  if (!grown && now.tag === banner.dataset.tag) return;

  const html = await (await fetch(location.href)).text();
  const page = new DOMParser().parseFromString(html, "text/html");
  const [fresh, freshBanner] = [page.querySelector("main"), page.querySelector("#verification")];
  if (fresh.innerHTML !== served) {
    if (inUse(main) && freshBanner.dataset.state !== "failed") {
      // A verification vouches for the page that came with it, and not for this one.
      if (!freshBanner.hasAttribute("data-sound")) replaceBanner(banner, freshBanner);
      return;
    }
    replaceContent(main, fresh);
  }
  replaceBanner(banner, freshBanner);
  document.title = page.title;
  document.querySelector("#state")?.replaceChildren(...(page.querySelector("#state")?.childNodes ?? []));
}

async function follow() {
  try {
    await refresh();
    setTimeout(follow, PAUSE_MS);
  } catch {
    document.querySelector("#verification p").append(" (The viewer has stopped.)");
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

setTimeout(follow, PAUSE_MS);
