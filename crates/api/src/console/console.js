// Conveniences. Every page can be read, and every form sent, without them.
"use strict";

const RELOAD_MS = 1500;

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
  if (button?.dataset.confirm && !confirm(button.dataset.confirm)) event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (search && event.key === "/" && !event.target.matches("input, textarea")) {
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

// A page that shows work in progress waits while somebody is using it.
if (document.body.hasAttribute("data-reloads")) {
  const timer = setInterval(() => {
    if (document.hidden || document.activeElement !== document.body) return;
    clearInterval(timer);
    location.reload();
  }, RELOAD_MS);
}
