// Follows Airflow's theme, keeps a build's page current, and keeps the keyboard's place.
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

async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // Somebody may be copying an error.
  if (!getSelection().isCollapsed) return;
  const focused = document.hasFocus() && document.activeElement.id;
  const scrolled = [...document.querySelectorAll(".scroll, .menu ul")].map((one) => [one.id, one.scrollLeft, one.scrollTop]);
  for (const { id } of document.querySelectorAll("details[open]")) page.getElementById(id)?.toggleAttribute("open");
  document.title = page.title;
  document.body.replaceWith(page.body);
  for (const [id, left, top] of scrolled) document.getElementById(id)?.scrollTo(left, top);
  restoreFocus(focused);
}

async function keepCurrent() {
  while (document.body.dataset.refresh) {
    await new Promise((wake) => setTimeout(wake, 1000 * document.body.dataset.refresh));
    if (document.hidden) continue;
    const failed = await refresh().then(() => false, () => true);
    document.getElementById("stale").hidden = !failed;
  }
}

// So that Enter on "Next" can be pressed again on the page that it leads to.
addEventListener("pagehide", () => {
  sessionStorage.corpusopsFocus = document.querySelector(":focus-visible")?.id ?? "";
});

addEventListener("DOMContentLoaded", () => {
  if (document.hasFocus()) restoreFocus(sessionStorage.corpusopsFocus);
  keepCurrent();
});
