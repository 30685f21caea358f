// Menus, dialogs, enlarged pictures and keyboard habits.

import { element, on } from "./dom.js";

function closeMenus(except) {
  for (const menu of document.querySelectorAll("details.menu[open]")) menu.open = menu === except;
}

document.addEventListener("click", (event) => closeMenus(event.target.closest("summary")?.parentElement));

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeMenus();
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea")) {
    event.preventDefault();
    search.focus();
  }
});

on("click", "dialog [data-close]", (button) => button.closest("dialog").close());

function enlarge(media) {
  const dialog = document.querySelector("#enlarged");
  dialog.replaceChildren(media);
  dialog.showModal();
}

on("click", "a[data-enlarge]", (link, event) => {
  event.preventDefault();
  const picture = element("img", { src: link.href, alt: link.querySelector("img").alt });
  picture.dataset.close = "";
  enlarge(picture);
});

// A moment that the video judge cites.
on("click", "button[data-time]", ({ dataset }) => {
  enlarge(element("video", { src: `${dataset.video}#t=${dataset.time}`, controls: true, muted: true }));
});

on("keydown", "textarea[data-enter-sends]", (field, event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  field.form.requestSubmit();
});

on("click", "button[data-example]", (button) => {
  const field = button.form.querySelector("textarea");
  field.value = button.textContent.trim();
  field.dispatchEvent(new Event("input", { bubbles: true }));
  field.focus();
});
