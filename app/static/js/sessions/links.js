// Addresses of the session pages, as main.js reads them.

export const sessionLink = (name) => `#/session?${new URLSearchParams({ name })}`;

/** `trail` holds the cursor of every page so far, because the API pages only forwards. */
export const listLink = (trail) =>
  `#/?${new URLSearchParams(trail.map((name) => ["after", name]))}`;
