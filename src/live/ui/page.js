// @ts-check
/// <reference lib="dom" />
// Keeps the view fresh, and searches as the user types. The page works without it.

const REFRESH_MILLISECONDS = 2000;

/** Counts the loads, so that a slow one never replaces a later one. */
let latestLoad = 0;

/**
 * Fetches the current URL again, and puts its content in place of the old.
 * @param {() => boolean} isWanted asked once the answer is in
 * @returns {Promise<void>}
 */
async function load(isWanted) {
  const thisLoad = ++latestLoad;
  /** @type {HTMLElement | null} */
  let fresh = null;
  try {
    const response = await fetch(location.href);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    fresh = page.querySelector("main");
  } catch {
    // The notice below says so.
  }
  if (thisLoad !== latestLoad) return;
  document.getElementById("offline")?.toggleAttribute("hidden", fresh !== null);
  if (fresh && isWanted()) replaceContent(fresh);
}

/**
 * The link that has the keyboard's focus keeps it.
 * @param {HTMLElement} fresh
 * @returns {void}
 */
function replaceContent(fresh) {
  const old = document.querySelector("main");
  if (!old) return;
  const focused = old.querySelector("a:focus");
  /** @type {(root: HTMLElement) => HTMLAnchorElement[]} */
  const alike = (root) =>
    [...root.querySelectorAll("a")].filter((link) => link.getAttribute("href") === focused?.getAttribute("href"));
  const place = alike(old).findIndex((link) => link === focused);
  old.replaceWith(fresh);
  alike(fresh)[place]?.focus({ preventScroll: true });
}

/**
 * A refresh would lose the text that the user has selected.
 * @returns {boolean}
 */
function mayRefresh() {
  const selection = getSelection();
  const isSelecting = selection?.isCollapsed === false && document.querySelector("main")?.contains(selection.anchorNode);
  return !document.hidden && !isSelecting;
}

/** @returns {Promise<void>} */
async function keepFresh() {
  if (mayRefresh()) await load(mayRefresh);
  setTimeout(keepFresh, REFRESH_MILLISECONDS);
}

const search = document.querySelector("form[role=search]");
if (search instanceof HTMLFormElement) {
  search.addEventListener("input", () => {
    const query = new URLSearchParams();
    new FormData(search).forEach((value, name) => query.set(name, String(value)));
    history.replaceState(null, "", `?${query}`);
    load(() => true);
  });
}

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    document.querySelector("input")?.focus();
  }
});

if (document.querySelector("main[data-refresh]")) setTimeout(keepFresh, REFRESH_MILLISECONDS);
