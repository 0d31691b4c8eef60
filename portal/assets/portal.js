// Small comforts for every page. The pages work without them.

import "./agenda.js";
import "./countdown.js";
import "./live.js";

// A form is sent once, however often its button is pressed. `data-confirm` asks first.
document.addEventListener("submit", (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  const question = form.dataset.confirm;
  if (form.ariaBusy || (question && !confirm(question))) {
    event.preventDefault();
  } else if (form.method === "post") {
    form.ariaBusy = "true";
    // The answer may be a download, or the visitor may stop it.
    setTimeout(() => form.removeAttribute("aria-busy"), 4000);
  }
});

// Going back may bring a page back just as it was left.
addEventListener("pageshow", () => {
  for (const form of document.forms) form.removeAttribute("aria-busy");
});

/** Browsers give the clipboard only to HTTPS and to localhost. */
function addCopyButtons() {
  if (!navigator.clipboard) return;
  for (const code of document.querySelectorAll(".copy > code:last-child")) {
    const button = document.createElement("button");
    Object.assign(button, { type: "button", className: "small", textContent: "Copy" });
    button.addEventListener("click", async () => {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    });
    code.after(button);
  }
}

addCopyButtons();
document.addEventListener("refreshed", addCopyButtons);

// A file is sent as the text of the field that `data-fills` names.
for (const picker of document.querySelectorAll("input[data-fills]")) {
  picker.parentElement?.removeAttribute("hidden");
  picker.addEventListener("change", async () => {
    const file = /** @type {HTMLInputElement} */ (picker).files?.[0];
    const field = document.getElementById(picker.getAttribute("data-fills") ?? "");
    if (file && field instanceof HTMLTextAreaElement) field.value = await file.text();
  });
}

// On a phone the menu scrolls sideways.
const current = document.querySelector(".top nav [aria-current]");
if (current instanceof HTMLElement) current.parentElement?.scrollTo(current.offsetLeft - 120, 0);
