// Follows Airflow's theme and address, keeps a page current, and keeps the keyboard's place.
"use strict";

const root = document.documentElement;
// Anybody can write an address, so it may name one of these and nothing else.
const PAGES = /^(build|published|stopped|rejects|version|curation|examples|column|conditions|trials|document|search|history|block)($|[?#])/;

if (frameElement) {
  const outer = parent.document.documentElement;
  const follow = () => (root.className = outer.classList.contains("dark") ? "framed dark" : "framed light");
  const observer = new MutationObserver(follow);
  observer.observe(outer, { attributeFilter: ["class"] });
  addEventListener("pagehide", () => observer.disconnect());
  follow();
  followAddress();
}

// In Airflow, what follows the # in its address names the page, and the frame only follows that.
// So the frame adds nothing to the browser's history, where its entries would outlive it.
function followAddress() {
  const place = parent.location.pathname;
  const show = () => {
    if (parent.location.pathname !== place) return;
    const named = parent.location.hash.slice(1);
    const wanted = new URL(PAGES.test(named) ? named : frameElement.src, location.href);
    // In a run's own tab, Build is that run and not the newest.
    if (wanted.pathname.endsWith("/build")) wanted.search ||= new URL(frameElement.src).search;
    if (wanted.href !== location.href) location.replace(wanted);
  };
  // Airflow drops the # both when its Corpus tab is pressed again and when a filter of its own changes.
  let filters = parent.location.search;
  const moved = ({ navigationType }) => {
    const filtered = filters !== (filters = parent.location.search) && navigationType !== "traverse";
    if (!filtered || parent.location.hash || parent.location.pathname !== place) show();
    else if (location.href !== frameElement.src) record("replaceState", location);
  };
  const gone = new AbortController();
  if (parent.navigation) parent.navigation.addEventListener("currententrychange", moved, { signal: gone.signal });
  else parent.addEventListener("popstate", show, { signal: gone.signal });
  addEventListener("pagehide", () => gone.abort());

  const go = (event, url) => {
    event.preventDefault();
    if (url.href === location.href) return location.reload();
    record("pushState", url);
    if (!parent.navigation) show();
  };
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]:not([download], #log-in)");
    const plain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
    if (link && plain) go(event, new URL(link.getAttribute("href"), location.href));
  });
  addEventListener("submit", (event) => {
    const query = new URLSearchParams(new FormData(event.target));
    go(event, new URL(`${event.target.getAttribute("action")}?${query}`, location.href));
  });
  show();
}

function record(how, { pathname, search, hash }) {
  const { history, location: outer } = parent;
  history[how](history.state, "", `${outer.pathname}${outer.search}#${pathname.split("/").pop()}${search}${hash}`);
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
  const scrolled = [...document.querySelectorAll(".scroll, .menu ul, .long")].map((one) => [one.id, one.scrollLeft, one.scrollTop]);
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

// Back would otherwise leave in a form what was typed for the next page.
addEventListener("pageshow", ({ persisted }) => persisted && document.forms[0]?.reset());

addEventListener("change", ({ target }) => {
  if (target.id !== "split") return;
  target.form.elements.block.value = 0;
  target.form.requestSubmit();
});

addEventListener("DOMContentLoaded", () => {
  const logIn = document.getElementById("log-in");
  if (logIn) {
    const next = frameElement ? parent.location : location;
    logIn.search = new URLSearchParams({ next: next.pathname + next.search + next.hash });
    // A frame may not take its window elsewhere, and Airflow sends that to the login by itself.
    if (frameElement) logIn.hidden = true;
    else location.replace(logIn);
  }
  if (!location.hash) document.querySelector("#document mark.found")?.scrollIntoView({ block: "center" });
  if (document.hasFocus()) restoreFocus(sessionStorage.corpusopsFocus);
  // A page that refuses a request has nothing to wait for.
  if (document.querySelector("nav [aria-current]") || document.body.dataset.refresh) keepCurrent();
});
