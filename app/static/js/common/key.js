// The API key: asked for when the server wants one, and kept for this tab only.

const STORED_AS = "nextarm-key";
const [page, form, input, error, forget] = [
  "page",
  "key-form",
  "key",
  "key-error",
  "forget-key",
].map((id) => document.getElementById(id));
let asking = null;

export const storedKey = () => sessionStorage.getItem(STORED_AS);

/** Resolves once a key is entered. The page is only hidden meanwhile, so it keeps what was typed. */
export function askForKey(complaint) {
  asking ??= new Promise((resolve) => {
    // An open dialog would keep the form out of reach.
    page.querySelector("dialog")?.close();
    const focused = document.activeElement;
    sessionStorage.removeItem(STORED_AS);
    error.textContent = complaint;
    showForm(true);
    input.focus();
    form.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(STORED_AS, input.value.trim());
      form.reset();
      showForm(false);
      (page.contains(focused) ? focused : page.querySelector("h1")).focus();
      asking = null;
      resolve();
    };
  });
  return asking;
}

function showForm(shown) {
  form.hidden = !shown;
  page.hidden = forget.hidden = shown;
}

forget.hidden = !storedKey();
forget.onclick = () => {
  sessionStorage.removeItem(STORED_AS);
  location.reload();
};
