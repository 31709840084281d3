// On a phone the page's contents open in a dialog, which the theme leaves open over the section.
document.addEventListener("click", (event) => {
  const link = /** @type {Element} */ (event.target).closest("a[href^='#']");
  link?.closest("dialog")?.close();
});

// Paper cannot be unfolded.
addEventListener("beforeprint", () => {
  for (const result of document.querySelectorAll("details.result")) result.setAttribute("open", "");
});
