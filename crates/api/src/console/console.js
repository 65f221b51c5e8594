// Conveniences. Every page can be read, and every form sent, without them.
"use strict";

const RELOAD_MS = 1500;
const RESEND_MS = 30000;

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // Over plain HTTP to another machine, a page has no clipboard.
    getSelection().selectAllChildren(code);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.hasAttribute("data-copy")) copy(button);
});

// The server does a form's work once. But a second click would drop the first answer, which alone has a new secret.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), RESEND_MS);
});

addEventListener("pageshow", () => document.querySelectorAll("form").forEach((form) => (form.ariaBusy = null)));

document.addEventListener("change", ({ target }) => {
  const { maxBytes, tooLarge } = target.dataset;
  if (maxBytes) target.setCustomValidity(target.files[0]?.size > maxBytes ? tooLarge : "");
});

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (search && event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

// On a narrow screen, the columns that hold results and buttons would be out of sight.
function stackWideTables() {
  for (const box of document.querySelectorAll(".rows")) {
    const headings = [...box.querySelectorAll("th")].map((cell) => cell.textContent);
    for (const cell of box.querySelectorAll("td")) cell.dataset.heading = headings[cell.cellIndex];
    box.classList.remove("stacks");
    box.classList.toggle("stacks", box.scrollWidth > box.clientWidth);
  }
}

stackWideTables();
addEventListener("resize", stackWideTables);

// A page that shows work in progress reloads, except while somebody types, selects or sends. The focus stays where it was.
const focusable = [...document.querySelectorAll("a, button")];
focusable[sessionStorage.getItem("focus")]?.focus({ preventScroll: true });
sessionStorage.removeItem("focus");

if (document.body.hasAttribute("data-reloads")) {
  const timer = setInterval(() => {
    const isInUse = document.activeElement.matches("input") || !getSelection().isCollapsed || document.querySelector("[aria-busy]");
    if (document.hidden || isInUse) return;
    clearInterval(timer);
    sessionStorage.setItem("focus", focusable.indexOf(document.activeElement));
    location.reload();
  }, RELOAD_MS);
}
