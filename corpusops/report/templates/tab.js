// Follows Airflow's theme, keeps a page current, and keeps the keyboard's place.
"use strict";

const root = document.documentElement;

if (frameElement) {
  const outer = parent.document.documentElement;
  const follow = () => (root.className = outer.classList.contains("dark") ? "framed dark" : "framed light");
  const observer = new MutationObserver(follow);
  observer.observe(outer, { attributeFilter: ["class"] });
  addEventListener("pagehide", () => observer.disconnect());
  follow();
}

function restoreFocus(id) {
  if (id) document.getElementById(id)?.focus({ preventScroll: true });
}

// Returns whether the page was replaced.
async function refresh() {
  const response = await fetch(location.href);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // Our own pages say what is wrong. One from a proxy, or one that wants a login, would not help.
  if (!response.ok && !page.body.dataset.refresh) throw response;
  // Somebody may be copying an error.
  if (!getSelection().isCollapsed) return false;
  const focused = document.hasFocus() && document.activeElement.id;
  const scrolled = [...document.querySelectorAll(".scroll, .menu ul")].map((one) => [one.id, one.scrollLeft, one.scrollTop]);
  for (const { id } of document.querySelectorAll("details[open]")) page.getElementById(id)?.toggleAttribute("open");
  document.title = page.title;
  document.body.replaceWith(page.body);
  for (const [id, left, top] of scrolled) document.getElementById(id)?.scrollTo(left, top);
  restoreFocus(focused);
  return true;
}

// The recent runs, as [id, state].
async function fetchRuns() {
  const response = await fetch("runs");
  if (!response.ok) throw response;
  return response.json();
}

async function keepCurrent() {
  // The tab's first page shows whatever is newest. The others stay put, and tell of a new run.
  const follows = location.pathname.endsWith("/") || (location.pathname.endsWith("/build") && !location.search);
  let seen = await fetchRuns().catch(() => null);
  while (true) {
    await new Promise((wake) => setTimeout(wake, 1000 * (document.body.dataset.refresh ?? 5)));
    if (document.hidden) continue;
    let failure;
    try {
      const runs = await fetchRuns();
      seen ??= runs;
      const due = document.body.dataset.refresh || (follows && String(runs) !== String(seen));
      if (due && (await refresh()) && follows) seen = runs;
      const [fresh] = runs.find(([id]) => !seen.some(([known]) => known === id)) ?? [];
      document.getElementById("news").hidden = !fresh;
      if (fresh) document.getElementById("to-new-run").search = new URLSearchParams({ run: fresh });
    } catch (error) {
      failure = error;
    }
    document.getElementById("stale").hidden = !failure;
    document.getElementById("logged-out").hidden = ![401, 403].includes(failure?.status);
  }
}

// So that Enter on "Next" can be pressed again on the page that it leads to.
addEventListener("pagehide", () => {
  sessionStorage.corpusopsFocus = document.querySelector(":focus-visible")?.id ?? "";
});

addEventListener("DOMContentLoaded", () => {
  if (document.hasFocus()) restoreFocus(sessionStorage.corpusopsFocus);
  // A page that refuses a request has nothing to wait for.
  if (document.querySelector("nav [aria-current]") || document.body.dataset.refresh) keepCurrent();
});
